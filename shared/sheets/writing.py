"""Sheets that open in a spreadsheet with no cell run as a formula, and that read back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from shared.storage.files import replacing

# Where lists are separated by semicolons, a spreadsheet also starts a cell after one.
_NEEDS_ESCAPE = re.compile(r"""^(?=[\s"]*[=+\-@]|[\t\r]|'[\s"=+\-@'\d])|(?<=;)(?='*"*[=+\-@])""")
_ESCAPE = re.compile(r"""^'(?=[\s"=+\-@'\d])|(?<=;)'(?='*"*[=+\-@])""")


def escaped(cell: str) -> str:
    return _NEEDS_ESCAPE.sub("'", cell)


def unescaped(cell: str) -> str:
    return _ESCAPE.sub("", cell) if "'" in cell else cell


def write_sheet(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[object] | Mapping[str, object]]
) -> None:
    """Write CSV, or XLSX if `path` ends so. None, or a missing key, is an empty cell."""

    def lines() -> Iterable[Sequence[object]]:
        yield columns
        for row in rows:
            yield [row.get(name) for name in columns] if isinstance(row, Mapping) else row

    with replacing(path) as file:
        (_write_xlsx if path.suffix.lower() == ".xlsx" else _write_csv)(file, lines())


def _write_csv(file: BinaryIO, lines: Iterable[Sequence[object]]) -> None:
    text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
    csv.writer(text).writerows(
        [escaped(cell) if isinstance(cell, str) else cell for cell in line] for line in lines
    )
    text.detach()


def _write_xlsx(file: BinaryIO, lines: Iterable[Sequence[object]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    from shared.console.messages import printable

    book = Workbook()

    def as_text(value: str) -> object:
        cell = WriteOnlyCell(book.active, printable(value))
        cell.data_type, cell.number_format = "s", "@"
        return cell

    for line in lines:
        book.active.append([as_text(cell) if isinstance(cell, str) else cell for cell in line])
    book.save(file)
