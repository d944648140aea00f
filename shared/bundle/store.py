"""The bundles that a site keeps, so that replacing an output file loses nothing."""

import filecmp
import hashlib
import shutil
from pathlib import Path
from typing import Literal

from shared.bundle.archive import WEIGHTS
from shared.bundle.faults import BadBundle
from shared.bundle.manifest import Manifest
from shared.bundle.signed import Bundle, short, sign_bundle
from shared.bundle.weights import Tensors
from shared.console.messages import note
from shared.errors import Refusal
from shared.keys.keyring import find_key, known_keys
from shared.keys.private import own_key, signing_key
from shared.keys.public import PublicKey
from shared.schema import Record
from shared.storage.files import replacing, write_file
from shared.storage.home import Home
from shared.storage.records import load_record, save_record

_BLOCK_BYTES = 2**20
_MOST_EARLIER_KEYS = 64


class _LastSigned(Record):
    format_version: Literal[1] = 1
    sequence: int = 0
    identity: str | None = None
    substance: str | None = None


def kept_path(home: Home, identity: str) -> Path:
    return home.folder("bundles") / f"{identity}.pt"


def keep(home: Home, bundle: Bundle) -> None:
    with home.locked("bundles"):
        # What a killed command left of another bundle, which may never be written again.
        for partial in home.folder("bundles").glob(".*.pt.*.part"):
            partial.unlink()
        if not _holds(kept_path(home, bundle.identity), bundle.content):
            write_file(kept_path(home, bundle.identity), bundle.content)


def last_signed(home: Home) -> Path | None:
    """The kept copy of the bundle that this site signed last."""
    identity = load_record(_counter(home), _LastSigned).identity
    return kept_path(home, identity) if identity else None


def issue(home: Home, manifest: Manifest, tensors: Tensors) -> Bundle:
    """Sign under the site's next sequence number, and keep a copy. Signing the last bundle's
    contents again gives the same bytes, so a command that is run again uses up no number."""
    key = signing_key(home)
    signer = PublicKey(key.public_key()).fingerprint
    earlier = [name for name, known in known_keys(home).items() if known.own and name != signer]
    manifest = manifest.model_copy(update={"earlier_keys": tuple(earlier[-_MOST_EARLIER_KEYS:])})

    def signed(sequence: int) -> Bundle:
        try:
            return sign_bundle(manifest.model_copy(update={"sequence": sequence}), tensors, key)
        except BadBundle as fault:
            raise Refusal(f"The model was not signed: {fault}. Make it again.") from None

    with home.locked("signing"):
        last = load_record(_counter(home), _LastSigned)
        bundle = signed(last.sequence + 1)
        substance = _substance(bundle)
        if substance == last.substance:
            del bundle
            bundle = signed(last.sequence)
        keep(home, bundle)
        sequence, identity = bundle.manifest.sequence, bundle.identity
        latest = _LastSigned(sequence=sequence, identity=identity, substance=substance)
        save_record(_counter(home), latest)
    return bundle


def write_output(home: Home, path: Path, content: bytes, *, public: bool = False) -> None:
    """Write `path`. A file that was there goes to the site's folder, unless it is kept already."""
    with home.locked("bundles"):
        if _holds(path, content):
            return
        if path.is_file() and not _is_kept(home, path):
            note(f"The earlier {path.name} is kept as {_set_aside(home, path)}.")
        write_file(path, content, public=public)


def export_key(home: Home, path: Path, which: str | None = None) -> PublicKey:
    key = (find_key(home, which) if which else own_key(home)).public
    write_output(home, path, key.pem, public=True)
    return key


def _set_aside(home: Home, path: Path) -> Path:
    with path.open("rb") as old:
        digest = hashlib.file_digest(old, "sha256").hexdigest()
        saved = home.folder("replaced") / f"{short(digest)}{path.suffix}"
        old.seek(0)
        with replacing(saved) as copy:
            shutil.copyfileobj(old, copy)
    return saved


def _holds(path: Path, content: bytes) -> bool:
    if not path.is_file() or path.stat().st_size != len(content):
        return False
    with path.open("rb") as file:
        starts = range(0, len(content), _BLOCK_BYTES)
        return all(content.startswith(file.read(_BLOCK_BYTES), start) for start in starts)


def _is_kept(home: Home, path: Path) -> bool:
    # Newest first: models of one backbone differ only near their ends, so each miss is slow.
    copies = sorted(home.folder("bundles").glob("*.pt"), key=lambda it: -it.stat().st_mtime)
    return any(filecmp.cmp(path, copy, shallow=False) for copy in copies if not copy.samefile(path))


def _substance(bundle: Bundle) -> str:
    """A hash of all that a bundle says but its sequence number."""
    manifest = bundle.manifest.model_dump_json(exclude={"sequence"})
    return hashlib.sha256((bundle.signer + bundle.digests[WEIGHTS] + manifest).encode()).hexdigest()


def _counter(home: Home) -> Path:
    return home.folder("bundles") / "last-signed.json"
