import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from shared.demo.phantoms import plan_site
from shared.errors import Refusal
from target_site.adaptation import adapt
from target_site.evaluation import evaluate
from target_site.prediction import predict
from tests.target_site.results.hospital import rows_of, write_rows


def test_scores_are_scikit_learns_on_the_sheet_of_predictions(hospital, cli):
    done = cli("target-site", "evaluate", "--model", hospital.adapted, "--data", "scans", "--json")
    found = json.loads(done.stdout)
    labels = {row["file"]: row["label"] for row in rows_of("scans/labels.csv")}
    for model, scores in [(hospital.adapted, found), (hospital.source, found["source"])]:
        predict(model, hospital.scans)
        rows = rows_of("predictions.csv")
        ill = np.array([labels[row["case"]] == "covid" for row in rows])
        chance = np.array([float(row["p_covid"]) for row in rows])
        expected = metrics.balanced_accuracy_score(ill, chance > 0.5)
        assert scores["balanced_accuracy"] == pytest.approx(expected)
        assert scores["brier"] == pytest.approx(2 * metrics.brier_score_loss(ill, chance), abs=1e-4)
        low, high = scores["intervals"]["balanced_accuracy"]
        assert 0.5 < low < expected < high < 1
    gain = found["balanced_accuracy"] - found["source"]["balanced_accuracy"]
    assert found["gain"]["balanced_accuracy"] == pytest.approx(gain)
    assert (done.returncode, found["calibrated_here"], found["groups"]) == (0, False, [])


def test_review_failed_and_unlabelled_cases_are_counted_openly(hospital, cli):
    rows = rows_of("scans/labels.csv")
    (hospital.scans / rows[0]["file"]).write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    noise = np.random.default_rng(0).integers(2, size=(12, 12), dtype=np.uint8) * 255
    Image.fromarray(noise).resize((96, 96), 0).save(hospital.scans / rows[1]["file"])
    write_rows("some.csv", rows[:50])
    arguments = "evaluate", "--model", hospital.adapted, "--data", "scans", "--labels", "some.csv"
    done = cli("target-site", *arguments, "--json")
    found = json.loads(done.stdout)
    assert done.returncode == 3
    assert (found["counts"]["failed"], found["counts"]["unlabelled"], found["cases"]) == (1, 10, 49)
    assert found["counts"]["review"] == 49 - found["ok_only"]["cases"] > 0
    assert f"{rows[0]['file']} failed" in done.stderr
    assert "Another 1 failed" in cli("target-site", *arguments).stdout


def test_results_are_broken_down_by_what_the_headers_say(dicom_hospital):
    headers = [
        next(iter(phantom.datasets()))
        for phantom in plan_site(scanner="a", studies=12, seed=3, slices=12, size=96)
    ]
    groups = evaluate(dicom_hospital.adapted, dicom_hospital.scans).groups
    sizes = {(it.factor, it.name): it.assessment.scores.cases for it in groups}
    for sex, count in Counter(header.PatientSex for header in headers).items():
        assert sizes["sex", sex] == count
    assert sizes["age", "65 and over"] == sum(int(it.PatientAge[:3]) >= 65 for it in headers)
    assert [count for (factor, _), count in sizes.items() if factor == "scanner"] == [12]


def test_patients_that_adapt_was_fitted_to_are_never_scored(hospital):
    rows = rows_of("scans/labels.csv")
    adapt(
        hospital.source,
        hospital.scans,
        Path("fitted.pt"),
        labels=write_rows("20.csv", rows[:20]),
        steps=2,
    )
    with pytest.raises(Refusal, match="every one of these patients"):
        evaluate("fitted.pt", hospital.scans, Path("20.csv"))

    # A seen scan under new names, and an unseen scan of a seen patient.
    (hospital.scans / rows[0]["file"]).rename(hospital.scans / "renamed.png")
    rows[0] |= {"file": "renamed.png", "patient": "someone new"}
    rows[20]["patient"] = rows[1]["patient"]
    write_rows("scans/labels.csv", rows)
    found = evaluate("fitted.pt", hospital.scans)
    assert {it.case.id for it in found.cases.answers} == {row["file"] for row in rows[21:]}
    assert found.counts["fitted_to"] == 21


def test_a_label_that_the_model_does_not_know_is_refused(hospital, cli):
    rows = rows_of("scans/labels.csv")
    write_rows("scans/labels.csv", [rows[0] | {"label": "tumour"}, *rows[1:]])
    done = cli("target-site", "evaluate", "--model", hospital.adapted, "--data", "scans")
    assert (done.returncode, done.stdout) == (1, "")
    assert "tumour" in done.stderr
