import subprocess
import sys

import pytest

from tests.support import ENTRY_POINTS


@pytest.mark.parametrize("program", ENTRY_POINTS)
def test_help_has_an_example_and_imports_nothing_heavy(program):
    script = (
        f"import atexit, sys; from {ENTRY_POINTS[program]} import main\n"
        "atexit.register(lambda: print({'numpy', 'torch', 'flwr'} & sys.modules.keys())); main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert "Example" in done.stdout
    assert done.stdout.endswith("set()\n")
