"""Decoding in other processes, so that a file which crashes or hangs a decoder fails alone."""

import atexit
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from shared.errors import Refusal
from shared.imaging import wire

Item = TypeVar("Item")
Result = TypeVar("Result")

CRASHED = "it crashed or stalled the decoder; export it again, uncompressed if possible"
MOST_WORKERS = 16
INDEXING_WORKERS = 5
"""Each takes about 100 MB, and indexing must stay under 1 GB however many cores there are."""
_SECONDS = 120
_SECONDS_A_SLICE = 1
_COMMAND = (sys.executable, "-P", "-m", "shared.imaging.worker")


class _Worker:
    def __init__(self) -> None:
        here = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
        settings = {
            "PYTHONPATH": os.pathsep.join(filter(None, here)),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            # Otherwise glibc hands each image's memory back, and faults it in again for the next.
            "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
            "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
        }
        self.process = subprocess.Popen(
            _COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout
        try:
            wire.receive(self.replies)
        except EOFError:
            self.stop()
            raise Refusal(
                f"The decoder does not start. Run `{' '.join(_COMMAND)}` to see why."
            ) from None

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError):
            self.process.__exit__(None, None, None)


# Workers outlive a call, since starting one costs more than decoding hundreds of small images.
_idle: deque[_Worker] = deque()


@atexit.register
def stop_workers() -> None:
    while _idle:
        _idle.pop().stop()


def ask(job: str, arguments: list[Any], slices: int = 1) -> tuple[Any, bytearray] | None:
    """Run a job of `worker.py`. None means that it killed even a fresh process."""
    request = (job, _SECONDS + _SECONDS_A_SLICE * slices, arguments)
    try:
        used = _idle.pop()
    except IndexError:
        return _exchange(_Worker(), request)
    return _exchange(used, request) or _exchange(_Worker(), request)


def _exchange(worker: _Worker, request: object) -> tuple[Any, bytearray] | None:
    try:
        wire.send(worker.requests, request)
        reply = wire.receive(worker.replies)
    except (EOFError, OSError):
        worker.stop()
        return None
    _idle.append(worker)
    for each in reply[0] if isinstance(reply[0], list) else [reply[0]]:
        if "missing" in each:
            raise Refusal(f"These scans need {each['missing']}, which does not load. Reinstall it.")
    return reply


def worker_count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cores or 1, MOST_WORKERS)


def in_order(work: Callable[[Item], Result], items: Iterable[Item], most: int) -> Iterator[Result]:
    """Map on up to `most` cores, staying only a few items ahead of the caller."""
    count = min(worker_count(), most)
    pool = ThreadPoolExecutor(count)
    pending: deque[Future[Result]] = deque()
    try:
        for each in items:
            pending.append(pool.submit(work, each))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
