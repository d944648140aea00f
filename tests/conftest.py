import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import ENTRY_POINTS, require

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _site_folders(tmp_path_factory, monkeypatch):
    """No test touches a real site's folder."""
    root = tmp_path_factory.mktemp("homes")
    monkeypatch.setitem(os.environ, "SOURCE_SITE_HOME", str(root / "source"))
    monkeypatch.setitem(os.environ, "TARGET_SITE_HOME", str(root / "target"))


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    require(folder.is_dir(), "the public reference data is not beside the repository")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, which saves importing torch again."""

    def call(program, *arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", [program, *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            importlib.import_module(ENTRY_POINTS[program]).main()
        return subprocess.CompletedProcess(sys.argv, stop.value.code, *capsys.readouterr())

    return call
