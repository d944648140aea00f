"""A job's encoded cases, held in a nameless file so that memory does not grow with them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from shared.compute.encoding import Encoded
from shared.compute.views import View
from shared.imaging.cases import Case, Failure


@dataclass(frozen=True)
class Batch:
    """Whole cases, with their slices end to end."""

    rows: Tensor
    counts: list[int]

    @classmethod
    def of(cls, cases: Sequence[Tensor]) -> "Batch":
        return cls(torch.cat(list(cases)), [len(rows) for rows in cases])

    @property
    def holds_pixels(self) -> bool:
        return self.rows.dtype == torch.uint8


@dataclass
class Rows:
    """The readable cases, by position in `cases`. It holds no labels."""

    file: IO[bytes]
    cases: list[Case] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each unreadable case failed, by its id."""
    _places: dict[tuple[int, View], tuple[int, int]] = field(default_factory=dict)
    _row: Tensor = field(default_factory=lambda: torch.empty(0))

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def hold_pixels(self) -> bool:
        return self._row.dtype == torch.uint8

    def add(self, case: Case, result: Encoded | Failure) -> None:
        if isinstance(result, Failure):
            self.failures[case.id] = result.reason
            return
        for view, rows in result.views.items():
            self._places[len(self), view] = self.file.seek(0, 2), len(rows)
            self._row = rows[0]
            self.file.write(rows.contiguous().numpy().data)
        self.cases.append(case)
        self.digests.append(result.digest)
        self.concerns.append(result.concern)

    def has(self, index: int, view: View) -> bool:
        return (index, view) in self._places

    def batch(self, indices: Iterable[int], views: Iterable[View] | None = None) -> Batch:
        chosen = list(indices)
        shown: Iterable[View] = ["plain" for _ in chosen] if views is None else views
        places = [self._places[key] for key in zip(chosen, shown, strict=True)]
        counts = [count for _, count in places]
        rows = self._row.new_empty(sum(counts), *self._row.shape)
        array, start = rows.numpy(), 0
        for offset, count in places:
            self.file.seek(offset)
            self.file.readinto(array[start : start + count].data)  # type: ignore[attr-defined]
            start += count
        return Batch(rows, counts)

    def each(self, indices: Iterable[int] | None = None, view: View = "plain") -> Iterator[Tensor]:
        for index in range(len(self)) if indices is None else indices:
            yield self.batch([index], [view]).rows


@contextmanager
def collect(
    cases: Sequence[Case], results: Iterable[Encoded | Failure], folder: Path
) -> Iterator[Rows]:
    with tempfile.TemporaryFile(dir=folder) as file:
        rows = Rows(file)
        for case, result in zip(cases, results, strict=True):
            rows.add(case, result)
        yield rows
