import os
import shutil
from dataclasses import replace

import pytest

from shared.demo.phantoms import write_site, write_slices
from tests.target_site.results.hospital import rows_of, set_up, write_rows


def _built(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOURCE_SITE_HOME", str(root / "source"))
        patch.setenv("TARGET_SITE_HOME", str(root / "target"))
        return set_up(root)


@pytest.fixture(scope="session")
def _slices(tmp_path_factory):
    root = tmp_path_factory.mktemp("slices")
    write_slices(root / "a", images=60, seed=1)
    write_slices(root / "b", images=60, seed=2)
    # Some wrong labels give the model errors to be scored on.
    rows = rows_of(root / "b" / "labels.csv")
    for row in rows[::7]:
        row["label"] = {"covid": "normal", "normal": "covid"}[row["label"]]
    write_rows(root / "b" / "labels.csv", rows)
    return _built(root)


@pytest.fixture(scope="session")
def _studies(tmp_path_factory):
    root = tmp_path_factory.mktemp("studies")
    write_slices(root / "a", images=60, seed=1)
    write_site(root / "b", scanner="a", studies=12, seed=3, slices=12, size=96)
    return _built(root)


def _own_copy(hospital, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(hospital.home, os.environ["TARGET_SITE_HOME"])
    return replace(hospital, scans=shutil.copytree(hospital.scans, tmp_path / "scans"))


@pytest.fixture
def hospital(_slices, tmp_path, monkeypatch):
    """Its scans are 60 PNG slices."""
    return _own_copy(_slices, tmp_path, monkeypatch)


@pytest.fixture
def dicom_hospital(_studies, tmp_path, monkeypatch):
    """Its scans are 12 DICOM studies."""
    return _own_copy(_studies, tmp_path, monkeypatch)
