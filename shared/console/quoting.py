"""Show someone else's text so that none of it is invisible and none can pass for ours."""

import re
import textwrap
from collections.abc import Mapping

_WIDTH = 72
# Python counts fillers and variation selectors as printable, but they leave no mark on a screen.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


def one_line(text: str) -> str:
    """Spell out line breaks, and every other character that cannot be seen."""
    return "".join(
        letter if letter.isprintable() and not _INVISIBLE.match(letter) else ascii(letter)[1:-1]
        for letter in text
    )


def quoted(texts: Mapping[str, str]) -> list[str]:
    """Each text under its title, behind a bar, and wrapped before a terminal would wrap it."""
    lines = []
    for title, text in texts.items():
        wrapped = textwrap.wrap(
            one_line(text), _WIDTH, drop_whitespace=False, break_on_hyphens=False
        )
        lines += [f"  {title}", *(f"    | {line}" for line in wrapped or [""])]
    return lines
