"""One instance of a service at a site, in a way that another account can see."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shared.errors import Refusal


@contextmanager
def sole_instance(lock: Path, command: str) -> Iterator[None]:
    with lock.open("a") as file:
        lock.chmod(0o644)
        # `is_running` holds the lock for an instant, so ask more than once.
        for _ in range(5):
            if _took(file.fileno(), fcntl.LOCK_EX):
                yield
                return
            time.sleep(0.2)
    raise Refusal(f"`{command}` is already running at this site. Stop that one first.")


def is_running(lock: Path) -> bool:
    if not lock.exists():
        return False
    with lock.open() as file:
        return not _took(file.fileno(), fcntl.LOCK_SH)


def _took(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
