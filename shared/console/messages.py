"""Results go to standard output and the rest to standard error. Text is never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_MOST_LISTED = 10


def printable(text: str) -> str:
    """Spell out characters with which a file name or a manifest could steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match.group())[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def listing(items: Sequence[str]) -> str:
    """Indent the first few items, and count the rest."""
    lines = list(items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        lines.append(f"and {len(items) - _MOST_LISTED:,} more")
    return "\n".join(f"  {line}" for line in lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align cells in columns."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
