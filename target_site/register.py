"""The list of models that the target has received or made, and which of them it approved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shared.bundle.signed import Bundle
from shared.schema import Modality, Record
from shared.storage.home import Home
from shared.storage.records import load_record, now, save_record


class Release(Record):
    """A source bundle's place in its signer's series. Adapted models inherit their parent's."""

    identity: str
    keys: tuple[str, ...]
    """The signer's fingerprint, then those of the keys that it used before."""
    modality: Modality
    sequence: int

    def is_older_than(self, other: "Release") -> bool:
        one_signer = self.keys[0] in other.keys or other.keys[0] in self.keys
        return one_signer and self.modality == other.modality and self.sequence < other.sequence


class Listing(Record):
    identity: str
    signer: str
    parent: str | None
    release: Release
    backbone: str
    classes: tuple[str, ...]
    added: str


class _Stored(Record):
    format_version: Literal[1] = 1
    models: tuple[Listing, ...] = ()
    approvals: tuple[str, ...] = ()
    allowed: dict[str, str] = {}  # noqa: RUF012


@dataclass
class Register:
    models: dict[str, Listing]
    """By identity, in the order of arrival."""
    approvals: list[str]
    """The approved model comes last, and the one that `restore` returns to before it."""
    allowed: dict[str, str]
    """Older releases that were allowed, each with the newest release that was known then."""

    @property
    def approved(self) -> Listing | None:
        return self.models[self.approvals[-1]] if self.approvals else None

    def add(self, bundle: Bundle) -> Listing:
        manifest, lineage = bundle.manifest, bundle.manifest.lineage
        parent = self.models.get(lineage.parent) if lineage else None
        release = Release(
            identity=lineage.parent if lineage else bundle.identity,
            keys=(lineage.root_signer,) if lineage else (bundle.signer, *manifest.earlier_keys),
            modality=manifest.preprocessing.modality,
            sequence=0 if lineage else manifest.sequence,
        )
        self.models[bundle.identity] = Listing(
            identity=bundle.identity,
            signer=bundle.signer,
            parent=lineage.parent if lineage else None,
            release=parent.release if parent else release,
            backbone=manifest.network.backbone,
            classes=manifest.classes,
            added=now(),
        )
        return self.models[bundle.identity]


def read_register(home: Home) -> Register:
    stored = load_record(_file(home), _Stored)
    models = {model.identity: model for model in stored.models}
    return Register(models, list(stored.approvals), dict(stored.allowed))


@contextmanager
def changing_register(home: Home) -> Iterator[Register]:
    """Yield the register to edit. It is saved if the block ends without an error."""
    with home.locked("models"):
        register = read_register(home)
        yield register
        stored = _Stored(
            models=tuple(register.models.values()),
            approvals=tuple(register.approvals),
            allowed=register.allowed,
        )
        if stored != load_record(_file(home), _Stored):
            save_record(_file(home), stored)


def _file(home: Home) -> Path:
    return home.folder("bundles") / "models.json"
