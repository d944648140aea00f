import os
import shutil

import pytest

from shared.demo.phantoms import write_slices
from tests.target_site.results.hospital import set_up


@pytest.fixture(scope="session")
def _prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("adaptation")
    write_slices(root / "a", images=70, seed=1)
    write_slices(root / "b", images=70, seed=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOURCE_SITE_HOME", str(root / "source"))
        patch.setenv("TARGET_SITE_HOME", str(root / "target"))
        hospital = set_up(root, steps=150)
    shutil.rmtree(hospital.home / "checks")
    return hospital


@pytest.fixture
def site(_prepared, tmp_path, monkeypatch):
    """A folder with a pinned bundle.pt that was never checked, 70 slices in data, and truth.csv."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(_prepared.home, os.environ["TARGET_SITE_HOME"])
    shutil.copy(_prepared.source, "bundle.pt")
    shutil.copytree(_prepared.scans, "data")
    shutil.move("data/labels.csv", "truth.csv")
    return tmp_path
