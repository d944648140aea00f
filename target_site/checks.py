"""What the site remembers about a model apart from its bundle."""

from pathlib import Path
from typing import Literal

from shared.schema import Record
from shared.storage.home import Home
from shared.storage.records import load_record, save_record


class _LastCheck(Record):
    format_version: Literal[1] = 1
    adapted: str | None = None


class SeenLabels(Record):
    """The cases whose labels a model was fitted to. They can no longer test it."""

    format_version: Literal[1] = 1
    digests: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()


def remember_check(home: Home, source: str, adapted: str) -> None:
    save_record(_path(home, source, "checked"), _LastCheck(adapted=adapted))


def last_check(home: Home, source: str) -> str | None:
    """The identity of the adapted bundle that holds a source bundle's latest fit check."""
    return load_record(_path(home, source, "checked"), _LastCheck).adapted


def remember_labels(home: Home, model: str, seen: SeenLabels) -> None:
    save_record(_path(home, model, "labels"), seen)


def seen_labels(home: Home, model: str) -> SeenLabels:
    return load_record(_path(home, model, "labels"), SeenLabels)


def _path(home: Home, identity: str, kind: str) -> Path:
    return home.folder("checks") / f"{identity}.{kind}.json"
