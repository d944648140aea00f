"""What version 1 of the stored formats looks like. Never remake these files: add new ones."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from source_site import api as source
from target_site import api as target
from tests.computing import EXACT
from tests.target_site.results.hospital import rows_of

GOLDEN = Path(__file__).parent / "golden" / "1"


@pytest.fixture(autouse=True)
def _stored_sites(_site_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(GOLDEN / "source", os.environ["SOURCE_SITE_HOME"])
    shutil.copytree(GOLDEN / "target", os.environ["TARGET_SITE_HOME"])


@pytest.mark.parametrize("model", ["bundle", "adapted"])
def test_a_stored_bundle_opens_under_the_stored_trust_and_predicts_the_same(model):
    found = target.predict(GOLDEN / f"{model}.pt", GOLDEN / "scans", device=EXACT).answers
    expected = rows_of(GOLDEN / f"{model}.csv")
    assert [(it.case.id, it.status) for it in found] == [(r["case"], r["status"]) for r in expected]
    assert [it.probabilities["covid"] for it in found] == pytest.approx(
        [float(row["p_covid"]) for row in expected], abs=2e-3
    )


def test_a_stored_run_exports_the_same_model():
    then = source.audit(GOLDEN / "bundle.pt", GOLDEN / "bundle.pub").bundle
    now = source.export().bundle
    assert now.manifest.model_copy(update={"sequence": then.manifest.sequence}) == then.manifest
    assert all(np.array_equal(now.tensors[name], then.tensors[name]) for name in then.tensors)
