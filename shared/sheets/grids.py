"""From a CSV or XLSX file to rows of text. Nothing becomes a number, so leading zeros survive."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

from shared.errors import Refusal
from shared.sheets.writing import unescaped
from shared.storage.text import read_text

MOST_BYTES = 500_000_000
"""Of a file, and of a workbook once unpacked."""
MOST_ROWS = 2_000_000
MOST_COLUMNS = 1_000

_SEPARATORS = ",;\t|"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\x1a"))
_FORCED_TEXT = re.compile(r'="(.*)"')
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')

Line = tuple[int, list[str]]
"""A row's number as a spreadsheet shows it, and its cells."""


class OpenQuote(Refusal):
    """Split at this separator, the text ends inside quotation marks."""


@dataclass(frozen=True)
class Grid:
    """One way to see a file as a table: a worksheet, or text split at one separator."""

    lines: Iterator[Line]
    worksheet: str | None = None


def read_grids(path: Path) -> list[Grid]:
    if not path.is_file():
        raise Refusal(f"There is no file {path}. Name a CSV or XLSX file.")
    _check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"\xd0\xcf\x11\xe0":
        raise Refusal(
            f"{path} is an old or password-protected workbook. Save it as plain XLSX or CSV."
        )
    if signature == b"PK\x03\x04":
        return _worksheets(path)
    text = read_text(path)
    return [Grid(_split(path, text, separator)) for separator in _SEPARATORS]


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(f"{path} holds over {MOST_BYTES:,} bytes. Keep only the columns needed.")


def _check_rows(path: Path, number: int) -> None:
    if number > MOST_ROWS:
        raise Refusal(f"{path} has over {MOST_ROWS:,} rows. Keep only those of these scans.")


def _tidy(cell: str) -> str:
    if not cell.isprintable():
        cell = cell.translate(_INVISIBLE)
    return cell.strip()


def _split(path: Path, text: str, separator: str) -> Iterator[Line]:
    # An open quotation mark swallows the rest of the file, and this last, empty row with it.
    lines = chain(io.StringIO(text, newline=""), ["\n"])
    number, cells = 0, [""]
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            number += 1
            _check_rows(path, number)
            yield number, [_typed_text(cell) for cell in cells[:MOST_COLUMNS]]
        if not cells:
            return
        number -= 1
    raise OpenQuote(f"{path}, row {number + 1}: a cell does not end. Close its quotation mark.")


def _typed_text(cell: str) -> str:
    forced = _FORCED_TEXT.fullmatch(cell)
    return _tidy(forced[1] if forced else unescaped(cell))


def _worksheets(path: Path) -> list[Grid]:
    from openpyxl import load_workbook

    content = io.BytesIO(path.read_bytes())
    try:
        _check_size(path, sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(content, read_only=True, data_only=True)
            return [
                Grid(iter(list(_worksheet_lines(path, sheet))), sheet.title)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible"
            ]
    except Refusal:
        raise
    except Exception:  # openpyxl lets through whatever its ZIP and XML readers raise.
        raise Refusal(f"{path} is not a readable workbook. Save it again as XLSX or CSV.") from None


def _worksheet_lines(path: Path, sheet: Any) -> Iterator[Line]:
    # Some programs state a wrong extent, which would cut rows off.
    sheet.reset_dimensions()
    merged = _merged_downwards(sheet)
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        _check_rows(path, number)
        cells = [_shown(cell) for cell in row[:MOST_COLUMNS]]
        # A patient's cell that is merged over several rows belongs to each of them.
        for column, value in enumerate(cells):
            if last_row := merged.get((number, column)):
                carried[column] = last_row, value
        for column, (last_row, value) in carried.items():
            if number <= last_row:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
        yield number, cells


def _merged_downwards(sheet: Any) -> dict[tuple[int, int], int]:
    """The last row of each merged range, by its first row and its column's index."""
    from openpyxl.utils import range_boundaries

    # openpyxl reports merged cells only in the mode that builds every cell in memory.
    with sheet._get_source() as source:
        ranges = _MERGED_RANGE.findall(source.read())
    corners = (range_boundaries(each.decode()) for each in ranges)
    return {(top, left - 1): bottom for left, top, _, bottom in corners if bottom > top}


def _shown(cell: Any) -> str:
    """The cell as its user sees it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and abs(value) < 1e15 and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return _tidy(str(value))
