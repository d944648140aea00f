"""Progress bars with the time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from shared.console.messages import note

_SECONDS_TO_FIRST_LOG_LINE = 3
_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def progress(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the amount just done. Logs get a line now and then."""
    if not sys.stderr.isatty():
        yield _log_lines(task, total)
        return

    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as display:
        bar = display.add_task(task, total=total)
        yield lambda amount: display.advance(bar, amount)


def _log_lines(task: str, total: int) -> Callable[[int], None]:
    start = time.monotonic()
    due, done = start + _SECONDS_TO_FIRST_LOG_LINE, 0

    def advance(amount: int) -> None:
        nonlocal due, done
        done += amount
        now = time.monotonic()
        if now >= due and 0 < done < total:
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            note(f"{task}: {done:,} of {total:,}, about {left} left")
            due = now + _SECONDS_BETWEEN_LOG_LINES

    return advance
