from pathlib import Path

import numpy as np
import pytest

from shared.errors import Refusal
from target_site.adaptation import adapt
from target_site.confidence import calibrate
from target_site.evaluation import evaluate
from target_site.prediction import predict
from tests.target_site.results.hospital import rows_of, write_rows


def run(cli, hospital, *options):
    return cli("target-site", "calibrate", "--model", hospital.adapted, "--data", "scans", *options)


def test_predict_applies_the_calibration_and_says_so(hospital):
    predict(hospital.adapted, hospital.scans, "before.csv")
    found = calibrate(hospital.adapted, hospital.scans)
    predict("calibrated.pt", hospital.scans, "after.csv")
    assert found.after.scores.brier < found.before.brier
    bias = found.confidence.biases[0] - found.confidence.biases[1]
    for before, after in zip(rows_of("before.csv"), rows_of("after.csv"), strict=True):
        assert (before["calibrated_here"], after["calibrated_here"]) == ("no", "yes")
        old, new = (
            max(float(it["p_covid"]), 1e-9) / max(float(it["p_normal"]), 1e-9)
            for it in (before, after)
        )
        if 1e-3 < old < 1e3:
            assert np.log(new) == pytest.approx(
                np.log(old) / found.confidence.temperature + bias, abs=0.01
            )


def test_an_operating_point_catches_the_share_that_was_asked_for(hospital, cli):
    done = run(cli, hospital, "--sensitivity", "COVID=95%", "--prevalence", "0,02")
    assert "At a prevalence of 2.0%" in done.stdout
    ill = {row["file"] for row in rows_of("scans/labels.csv") if row["label"] == "covid"}

    def missed(model):
        answers = predict(model, hospital.scans, None).answers
        return [it for it in answers if it.case.id in ill and it.chosen != "covid"]

    assert missed(hospital.adapted)
    assert not missed("calibrated.pt")


def test_a_case_with_several_possible_classes_is_review_and_has_no_prediction(hospital, cli):
    assert "Prediction sets cover" in run(cli, hospital, "--coverage", "95%").stdout
    predict("calibrated.pt", hospital.scans)
    doubtful = [
        row for row in rows_of("predictions.csv") if row["possible_classes"] == "covid; normal"
    ]
    assert {(row["status"], row["prediction"]) for row in doubtful} == {("review", "")}
    assert len(doubtful) < 60


def test_evaluating_on_the_calibrations_own_labels_gives_its_out_of_fold_figures(hospital):
    found = calibrate(hospital.adapted, hospital.scans, sensitivity=("covid", 0.95))
    again = evaluate("calibrated.pt", hospital.scans)
    assert again.cross_validated == 60
    assert again.overall.scores == found.after.scores
    assert again.overall.scores.per_class["covid"].sensitivity < 1


def test_labels_that_adapt_used_stay_out_of_calibration_and_of_later_evaluation(hospital):
    used = write_rows("20.csv", rows_of("scans/labels.csv")[:20])
    adapt(hospital.source, hospital.scans, Path("fitted.pt"), labels=used, steps=2)
    assert calibrate("fitted.pt", hospital.scans).confidence.patients == 40
    assert evaluate("calibrated.pt", hospital.scans).counts["fitted_to"] == 20


def test_with_too_few_labels_it_says_how_many_are_needed_and_writes_nothing(hospital, cli):
    ill = sum(row["label"] == "covid" for row in rows_of("scans/labels.csv"))
    done = run(cli, hospital, "--sensitivity", "covid=99%")
    assert done.returncode == 1
    assert "takes 99 covid patients" in done.stderr
    assert f"label {99 - ill} more" in done.stderr
    assert not Path("calibrated.pt").exists()


def test_many_slices_of_few_patients_are_too_few(hospital):
    rows = rows_of("scans/labels.csv")
    write_rows("scans/labels.csv", [row | {"patient": at % 4} for at, row in enumerate(rows)])
    with pytest.raises(Refusal, match="takes 10 patients"):
        calibrate(hospital.adapted, hospital.scans)


def test_a_source_model_must_be_adapted_first(hospital):
    with pytest.raises(Refusal, match="target-site adapt"):
        calibrate(hospital.source, hospital.scans)


@pytest.mark.parametrize(
    "options",
    [
        ("--sensitivity", "95%"),
        ("--sensitivity", "flu=95%"),
        ("--sensitivity", "covid=100%"),
        ("--coverage", "90"),
        ("--coverage", "nan"),
        ("--prevalence", "5%"),
    ],
)
def test_a_wish_that_cannot_be_understood_is_wrong_usage(hospital, cli, options):
    assert run(cli, hospital, *options).returncode == 2
