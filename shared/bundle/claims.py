"""Every value in a manifest, found by walking its schema, so that no field can go unshown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from shared.bundle.manifest import Manifest, Sha256

_EVIDENCE = {
    "card.held_out": "Held-out results",
    "card.shortcuts": "Check for shortcuts",
    "privacy.leakage": "Membership test",
    "privacy.guarantee": "Differential privacy",
}
"""The parts whose absence a reader must not overlook."""


@dataclass(frozen=True)
class Claim:
    place: str
    """Such as `card.statements.population` or `classes[0]`. It holds no text of the signer's."""
    value: object
    is_free_text: bool


def claims(manifest: Manifest) -> list[Claim]:
    return list(_walk("", manifest, None))


def free_text(manifest: Manifest) -> dict[str, str]:
    """All text that is neither a hash nor one of the schema's own words, by its place."""
    return {claim.place: str(claim.value) for claim in claims(manifest) if claim.is_free_text}


def plain_words(manifest: Manifest) -> dict[str, str]:
    """What the parts that have a `describe` method say of themselves, and what is missing."""
    return dict(_described("", manifest))


def _described(place: str, record: BaseModel) -> Iterator[tuple[str, str]]:
    if describe := getattr(record, "describe", None):
        yield place, describe()
        return
    for name, part in record:
        inner = f"{place}.{name}".lstrip(".")
        if isinstance(part, BaseModel):
            yield from _described(inner, part)
        elif inner in _EVIDENCE:
            yield inner, f"{_EVIDENCE[inner]}: not stated."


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
