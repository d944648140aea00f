"""The frame round every command: help, exit codes, and errors that name no patient."""

import errno
import io
import sys
import traceback
from pathlib import Path

import typer
import typer.core

from shared.console.messages import note
from shared.errors import Refusal

DISCLAIMER = "Research software, not a medical device."
SOME_CASES_FAILED = 3

# Otherwise typer escapes plain help as if it were rich markup, and imports rich to do so.
typer.core.HAS_RICH = False


def new_app(summary: str | None = None) -> typer.Typer:
    """With a summary, a command or group of its own; without, commands to add to one."""
    return typer.Typer(
        help=summary,
        no_args_is_help=summary is not None,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def run(app: typer.Typer) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except Refusal as refusal:
        note(f"Error: {refusal}")
        sys.exit(refusal.exit_code)
    except Exception as error:
        note(_describe(error))
        sys.exit(1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return (
            f"Error: the disk is full, so {error.filename or 'a file'} could not be written. "
            "Earlier results are intact. Free some space and run the command again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}. Check the path and its permissions."
    # A library's message may quote a tag or a file name, so only code locations are shown.
    places = [
        f"  {'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    return "\n".join(
        [
            f"Error: an unexpected {type(error).__name__}. Please report these lines, "
            "which name no patient:",
            *places,
        ]
    )
