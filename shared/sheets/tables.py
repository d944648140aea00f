"""Finds a sheet's header under any title, and gives each row's cells by what they mean."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from shared.errors import Refusal
from shared.sheets.grids import Grid, OpenQuote, read_grids

ROWS_ABOVE_HEADER = 100

Names = Mapping[str, Sequence[str]]
"""The headers that each role goes by, best first."""


class HeaderNotFound(Refusal):
    """The file is readable, but lacks a column that is needed."""


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    cells: dict[str, str]
    """By role, for each column that the sheet has."""
    overflows: bool = False
    """Whether it has more cells than the header, so that they may have slipped."""


def header_key(header: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientID (required)`."""
    name = re.sub(r"(?<=.)\([^()]*\)\W*$", "", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "", name.casefold())


def read_table(
    path: Path,
    names: Names,
    lacking: Callable[[Collection[str]], str],
    worksheet: str | None = None,
) -> list[Row]:
    """`lacking` is given the roles that a row names, and says what keeps it from being a header."""
    grids = read_grids(path)
    if worksheet and any(grid.worksheet for grid in grids):
        titles = ", ".join(str(grid.worksheet) for grid in grids)
        grids = [g for g in grids if str(g.worksheet).casefold() == worksheet.casefold()]
        if not grids:
            raise Refusal(f'{path} has no worksheet "{worksheet}". It has {titles}.')

    found: list[tuple[Grid, list[str], dict[str, list[int]]]] = []
    nearest: tuple[list[str], Collection[str]] = ([], ())
    for grid in grids:
        # Before a header is found, that may only mean that the separator is another.
        with suppress(OpenQuote):
            for _, cells in islice(grid.lines, ROWS_ABOVE_HEADER + 1):
                places = _places(cells, names)
                if not lacking(places):
                    found.append((grid, cells, places))
                    break
                if len(places) > len(nearest[1]):
                    nearest = cells, places
    if not found and not path.stat().st_size:
        raise HeaderNotFound(f"{path} is empty. Export it again.")
    if not found:
        # Only a row that holds a known header is quoted: any other may be a patient's.
        seen = f" Its columns are: {', '.join(filter(None, nearest[0]))}." if nearest[0] else ""
        raise HeaderNotFound(f"{path} {lacking(nearest[1])}{seen}")
    if len(found) > 1 and found[0][0].worksheet:
        raise Refusal(
            f"{path} has several worksheets that could be meant: "
            f"{', '.join(str(grid.worksheet) for grid, _, _ in found)}. "
            "Set worksheet under [sheet] in the settings, or keep only one."
        )
    return _rows(path, *max(found, key=lambda each: len(each[2])))


def _places(cells: list[str], names: Names) -> dict[str, list[int]]:
    keys = [header_key(cell) if len(cell) < 200 else "" for cell in cells]
    places = {}
    for role, headers in names.items():
        for alternatives in headers:
            spelt = [i for i, cell in enumerate(cells) if cell == alternatives]
            wanted = set(map(header_key, alternatives.split("|"))) - {""}
            alike = [i for i, key in enumerate(keys) if key in wanted]
            # A header that the user named exactly is not confused with its look-alikes.
            if indices := (spelt if len(headers) == 1 else []) or alike:
                places[role] = indices
                break
    return places


def _rows(path: Path, grid: Grid, header: list[str], places: dict[str, list[int]]) -> list[Row]:
    rows = []
    for number, cells in grid.lines:
        if not any(cells) or cells == header:
            continue
        cells += [""] * (len(header) - len(cells))
        for role, (first, *others) in places.items():
            for other in others:
                if cells[other] != cells[first]:
                    raise Refusal(
                        f'{path}: columns "{header[first]}" and "{header[other]}" could both be '
                        f"the {role}, and differ in row {number}. Rename one, or choose with "
                        f"--column {role}=HEADER."
                    )
        overflows = grid.worksheet is None and any(cells[len(header) :])
        rows.append(Row(number, {role: cells[at[0]] for role, at in places.items()}, overflows))
    return rows
