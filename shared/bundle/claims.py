"""Every value in a manifest, found by walking its schema, so that no field can go unshown."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from shared.bundle.manifest import Manifest, Sha256

_WIDTH = 72
# Python counts fillers and variation selectors as printable, but they take no room on a screen.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


@dataclass(frozen=True)
class Claim:
    place: str
    """Such as `card.statements.population` or `classes[0]`. It holds no text of the signer's."""
    value: object
    is_free_text: bool


def claims(manifest: Manifest) -> list[Claim]:
    return list(_walk("", manifest, Manifest))


def free_text(manifest: Manifest) -> dict[str, str]:
    """All text that is neither a hash nor one of the schema's own words, by its place."""
    return {claim.place: str(claim.value) for claim in claims(manifest) if claim.is_free_text}


def show_free_text(texts: Iterable[tuple[str, str]]) -> list[str]:
    """Quote text behind a bar on every line, so that it cannot pass for a line of ours."""
    lines = []
    for place, text in texts:
        spelt = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], repr(text)[1:-1])
        wrapped = textwrap.wrap(spelt, _WIDTH, drop_whitespace=False, break_on_hyphens=False)
        lines += [f"  {place}", *(f"    | {line}" for line in wrapped)]
    return lines


def _walk(place: str, value: object, kind: object) -> Iterator[Claim]:
    if isinstance(value, BaseModel) and type(value).model_fields:
        kinds = get_type_hints(type(value), include_extras=True)
        for name, item in value:
            yield from _walk(f"{place}.{name}".lstrip("."), item, kinds[name])
    elif isinstance(value, dict) and value:
        for index, (key, item) in enumerate(value.items()):
            yield from _walk(f"{place}[{index}].key", key, kind)
            yield from _walk(f"{place}[{index}].value", item, kind)
    elif isinstance(value, tuple | list) and not all(isinstance(it, int | float) for it in value):
        for index, item in enumerate(value):
            yield from _walk(f"{place}[{index}]", item, kind)
    elif isinstance(value, BaseModel | dict):
        yield Claim(place, None, is_free_text=False)
    else:
        yield Claim(place, value, isinstance(value, str) and _admits_any_text(kind))


def _admits_any_text(kind: object) -> bool:
    if kind == Sha256 or get_origin(kind) is Literal:
        return False
    return kind is str or any(map(_admits_any_text, get_args(kind)))
