import os
import subprocess
import sys

import pytest

ENTRY_POINTS = {
    "source-site": "source_site.cli",
    "target-site": "target_site.cli",
    "bundle-audit": "shared.audit.cli",
    "two-site-demo": "shared.demo.cli",
}


def require(condition, reason):
    """Skip where something is absent, except in CI, which must have it."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def command_line(program, *arguments):
    start = (
        f"import sys; sys.argv[0] = {program!r}; from {ENTRY_POINTS[program]} import main; main()"
    )
    return [sys.executable, "-c", start, *map(str, arguments)]


def run(program, *arguments, **options):
    """Run a command in a process of its own."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        command_line(program, *arguments), capture_output=True, text=True, check=False, **options
    )
