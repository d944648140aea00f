"""The default network on real scans. It downloads the published weights."""

import shutil
from pathlib import Path

import pytest
from matplotlib import cbook

from benchmarks.sites import labelled_copy, labels_of, scans_of, unlabelled_copy
from source_site import api as source
from target_site import api as target

pytestmark = pytest.mark.server


def test_an_xray_model_helps_a_like_site_and_declines_what_it_does_not_know(
    reference_data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    c, b, adult = (reference_data / "sites" / "xray" / name for name in ("c", "b", "adult"))
    source.train(labelled_copy(c, Path("c"), scans_of(c)[::2]), modality="xray")
    sent = source.export()
    target.trust(sent.key_path, sent.bundle.signer)

    here = unlabelled_copy(b, Path("b"), scans_of(b)[::3])
    shutil.copy(reference_data / "sites/ct/saopaulo-2/images/0001.jpg", here / "ct.jpg")
    shutil.copy(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), here / "portrait.jpg")
    target.adapt(sent.path, here)
    answers = {it.case.id: it for it in target.predict(Path("adapted.pt"), here).answers}
    assert answers.pop("ct.jpg").status == answers.pop("portrait.jpg").status == "review"
    truth = labels_of(b)
    assert sum(it.prediction == truth[case] for case, it in answers.items()) > 0.75 * len(answers)

    elsewhere = unlabelled_copy(adult, Path("adult"), scans_of(adult)[::5])
    assert {it.status for it in target.predict(Path("adapted.pt"), elsewhere).answers} == {"review"}
    assert target.adapt(sent.path, elsewhere).findings.outcome == "unfit"
