from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from shared.compute.likeness import discord
from shared.errors import WrongUsage
from shared.intake import take_in
from shared.networks.catalogue import NetworkSpec
from shared.storage.home import Home
from target_site.adaptation import adapt
from target_site.fit import mix_objection
from target_site.prediction import predict
from tests.bundles import tiny_manifest
from tests.target_site.results.hospital import rows_of, write_rows

pytestmark = pytest.mark.usefixtures("site")

BUNDLE, ADAPTED = Path("bundle.pt"), Path("adapted.pt")
IMPLAUSIBLE = {"covid": 0.01}


def answers(model, data=None):
    return predict(model, data, out=None).answers


def share_ok(model, data=None):
    return np.mean([it.status == "ok" for it in answers(model, data)])


def truth():
    return {row["file"]: row["label"] for row in rows_of("truth.csv")}


def keep_only(label):
    for file, found in truth().items():
        if found != label:
            Path("data", file).unlink()


def cases_from(scanner, label=None):
    cases, labels = take_in(Home.of("target"), None, modality="ct").cases, truth()
    return [
        replace(case, id=f"{scanner}/{case.id}", details=replace(case.details, scanner=scanner))
        for case in cases
        if label in (None, labels[case.id])
    ]


def test_a_source_bundle_answers_only_once_it_was_checked_here():
    assert {(it.status, it.prediction) for it in answers(BUNDLE)} == {("review", None)}
    adapt(BUNDLE, steps=5)
    assert share_ok(BUNDLE) >= 0.9
    assert share_ok(ADAPTED) >= 0.9


def test_one_answer_for_everyone_is_a_misfit_unless_the_site_expects_it():
    keep_only("normal")
    adapt(BUNDLE, steps=5)
    assert all("--expect" in it.reason or "unlike" in it.reason for it in answers(ADAPTED))
    adapt(BUNDLE, steps=5, expect={"Normal": 0.98})
    assert share_ok(ADAPTED) >= 0.9


def test_a_mix_far_from_the_expected_one_is_a_misfit_for_both_bundles():
    assert adapt(BUNDLE, expect=IMPLAUSIBLE).findings.outcome == "unfit"
    assert share_ok(ADAPTED) == share_ok(BUNDLE) == 0


@pytest.mark.parametrize("mix", [{"tumour": 0.1}, {"covid": 0.5, "normal": 0.2}])
def test_an_impossible_mix_is_wrong_usage(mix):
    with pytest.raises(WrongUsage):
        adapt(BUNDLE, expect=mix)


def test_a_picture_of_something_else_is_review_in_a_site_that_fits():
    noise = np.random.default_rng(0).integers(60, 130, (96, 96), dtype=np.uint8)
    Image.fromarray(noise).save("data/photograph.png")
    adapt(BUNDLE, steps=5)
    found = {it.case.id: it for it in answers(ADAPTED)}
    assert "unlike the training data" in found["photograph.png"].reason
    assert Counter(it.status for it in found.values())["ok"] >= 63


def test_later_scans_that_have_drifted_are_review():
    adapt(BUNDLE, steps=5)
    for file in truth():
        with Image.open(Path("data", file)) as image:
            image.point(lambda grey: 20 + 0.85 * grey).save(Path("data", file))
    assert share_ok(ADAPTED) == 0
    assert any("drifted" in it.reason for it in answers(ADAPTED))


def test_a_new_or_badly_fitting_scanner_does_not_hide_in_the_sites_average():
    good, bad, new = cases_from("good"), cases_from("bad", "covid")[:20], cases_from("new")[:5]
    adapt(BUNDLE, good + bad, steps=5)
    cleared = Counter(
        it.case.details.scanner for it in answers(ADAPTED, good + bad + new) if it.status == "ok"
    )
    assert cleared.keys() == {"good"}
    assert cleared["good"] >= 63


@pytest.mark.parametrize("honest", [True, False])
def test_labels_lift_review_only_if_they_support_the_model(cli, honest):
    line = ("target-site", "adapt", "--model", BUNDLE, "--expect", "covid=1%")
    assert "does not seem to fit" in cli(*line, "--to-label", "list.csv").stdout
    listed, labels = rows_of("list.csv"), truth()
    assert len(listed) == 30
    by_lot = np.random.default_rng(0).permutation(["covid", "normal"] * 15)
    for row, lot in zip(listed, by_lot, strict=True):
        row["label"] = labels[row["case"]] if honest else lot
    write_rows("list.csv", listed)
    assert cli(*line, "--to-label", "list.csv").returncode == 2
    assert "95% interval" in cli(*line, "--labels", "list.csv").stdout
    assert share_ok(ADAPTED) >= 0.9 if honest else share_ok(ADAPTED) == 0
    assert share_ok(BUNDLE) == 0


def test_discord_runs_from_0_for_tidy_classes_to_1_for_chance():
    random = torch.Generator().manual_seed(0)
    classes = torch.arange(400) % 2
    summaries, scale = torch.randn(400, 8, generator=random) + 9 * classes[:, None], torch.ones(8)
    assert discord(summaries, scale, classes) == 0
    shuffled = classes[torch.randperm(400, generator=random)]
    assert discord(summaries, scale, shuffled) == pytest.approx(1, abs=0.1)


def test_labels_at_chance_stop_every_model_of_that_source_until_other_labels_clear_it():
    earlier, labels = Path("earlier.pt"), truth()
    adapt(BUNDLE, out=earlier, steps=5)
    by_lot = dict(
        zip(labels, np.random.default_rng(0).permutation([*labels.values()]), strict=True)
    )
    adapt(BUNDLE, labels=by_lot, steps=5)
    assert share_ok(ADAPTED) == share_ok(earlier) == share_ok(BUNDLE) == 0
    adapt(BUNDLE, steps=5)
    assert share_ok(ADAPTED) == 0
    adapt(BUNDLE, labels=labels, steps=5)
    assert share_ok(earlier) >= 0.9


def test_a_model_fitted_to_labels_reports_a_folder_of_failures():
    adapt(BUNDLE, labels=truth(), steps=5)
    Path("broken").mkdir()
    Path("broken/scan.png").write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    assert [it.status for it in answers(ADAPTED, Path("broken"))] == ["failed"]


def test_a_check_on_a_few_scans_does_not_vouch_for_many():
    cases, labels = cases_from("one"), truth()
    normal = cases_from("one", "normal")
    adapt(BUNDLE, normal[:12], expect={"covid": 0.01})
    assert Counter(labels.values())["covid"] > 30
    assert all(it.status == "review" for it in answers(ADAPTED, cases))


def test_finding_none_of_the_expected_positives_is_a_misfit():
    manifest = tiny_manifest(classes=("covid", "normal"))
    assert mix_objection(manifest, torch.ones(1000, dtype=torch.long), (0.2, 0.8))


def test_capsules_that_find_a_disease_in_four_scans_of_five_must_be_told_to_expect_it():
    network = NetworkSpec(backbone="covid-caps", neck="capsules", normal_class=1)
    manifest = tiny_manifest(classes=("covid", "normal"), network=network)
    mostly_covid = torch.tensor([0, 0, 0, 0, 1] * 20)
    assert "--expect" in mix_objection(manifest, mostly_covid, ())
    assert not mix_objection(manifest, mostly_covid, (0.8, 0.2))
    assert not mix_objection(manifest, 1 - mostly_covid, ())
