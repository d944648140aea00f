"""What the site remembers about a model apart from its bundle."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from shared.schema import Record
from shared.storage.home import Home
from shared.storage.records import load_record, save_record

DOUBTED = "local labels did not bear it out"


class _LastCheck(Record):
    format_version: Literal[1] = 1
    adapted: str | None = None
    doubted: tuple[str, ...] = ()


class SeenLabels(Record):
    """The cases whose labels a model was fitted to. They can no longer test it."""

    format_version: Literal[1] = 1
    digests: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()


def remember_check(home: Home, source: str, adapted: str, doubted: Collection[str]) -> None:
    check = _LastCheck(adapted=adapted, doubted=tuple(sorted(doubted)))
    save_record(_path(home, source, "checked"), check)


def doubted_scanners(home: Home, source: str) -> set[str]:
    """Where labels spoke against a source bundle. Only other labels can undo that."""
    return set(load_record(_path(home, source, "checked"), _LastCheck).doubted)


def last_check(home: Home, source: str) -> str | None:
    """The identity of the adapted bundle that holds a source bundle's latest fit check."""
    return load_record(_path(home, source, "checked"), _LastCheck).adapted


def remember_labels(home: Home, model: str, seen: SeenLabels) -> None:
    save_record(_path(home, model, "labels"), seen)


def seen_labels(home: Home, model: str) -> SeenLabels:
    return load_record(_path(home, model, "labels"), SeenLabels)


def _path(home: Home, identity: str, kind: str) -> Path:
    return home.folder("checks") / f"{identity}.{kind}.json"
