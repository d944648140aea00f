"""A table's results: one JSON file of cells, each saved as soon as it is known.

A command skips the cells that it finds, so it resumes, and copies of it share the work.
"""

import argparse
import hashlib
import json
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from benchmarks.sites import DEFAULT_SITES
from shared.console.messages import note
from shared.storage.files import write_file

BENCHMARKS = Path(__file__).parents[1]

Cell = dict[str, Any]
Job = tuple[Cell, Callable[[], Cell]]
"""What identifies a cell, budget included, and how to measure it."""


def command(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sites", type=Path, default=DEFAULT_SITES)
    parser.add_argument("--results", type=Path, default=BENCHMARKS / "results")
    parser.add_argument("--work", type=Path, default=BENCHMARKS / "work" / "papers")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--minutes", type=float, help="start no new cell after this long")
    return parser


def load(folder: Path, name: str) -> list[Cell]:
    path = folder / f"papers_{name}.json"
    return json.loads(path.read_text())["cells"] if path.exists() else []


def matching(cells: Iterable[Cell], **key: Any) -> list[Cell]:
    return [cell for cell in cells if all(cell.get(name) == key[name] for name in key)]


def lock(work: Path, name: str) -> FileLock:
    (work / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(work / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16])


@contextmanager
def claim(work: Path, name: str) -> Iterator[bool]:
    """Whether no other process is at this. A killed one lets go."""
    held = lock(work, name)
    try:
        held.acquire(blocking=False)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        held.release()


@dataclass(frozen=True)
class Table:
    name: str
    options: argparse.Namespace

    def fill(self, jobs: Iterable[Job]) -> None:
        """A cell that fails costs no other, but it fails the command."""
        started, minutes, failed = time.monotonic(), self.options.minutes, 0
        for key, measure in jobs:
            if minutes and time.monotonic() - started > 60 * minutes:
                note("The time is up. The same command goes on from here.")
                break
            with claim(self.options.work, f"{self.name} {key}") as mine:
                if not mine or matching(load(self.options.results, self.name), **key):
                    continue
                begun = time.monotonic()
                try:
                    found = measure()
                except Exception:
                    note(f"{key} failed:\n{traceback.format_exc()}")
                    failed += 1
                    continue
                seconds = round(time.monotonic() - begun, 1)
                self._add(key | {"seconds": seconds, "torch": torch.__version__} | found)
                note(f"{' '.join(map(str, key.values()))}: {seconds} s")
        if failed:
            raise SystemExit(f"{failed} cells failed.")

    def _add(self, cell: Cell) -> None:
        with lock(self.options.work, self.name):
            cells = [*load(self.options.results, self.name), cell]
            lines = ",\n".join(sorted(json.dumps(it, separators=(",", ":")) for it in cells))
            text = f'{{"format_version": 1, "cells": [\n{lines}\n]}}\n'
            write_file(self.options.results / f"papers_{self.name}.json", text, public=True)
