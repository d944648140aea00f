"""Signing and verifying. A `Bundle` exists only once all of its bytes are accounted for."""

import hashlib
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from shared.bundle import archive, manifest_text, signature, weights
from shared.bundle.archive import MANIFEST, SIGNATURE, WEIGHTS, Bytes
from shared.bundle.contents import expected_shapes
from shared.bundle.faults import BadBundle
from shared.bundle.manifest import Manifest
from shared.bundle.weights import Tensors
from shared.keys.public import PublicKey


@dataclass(frozen=True, eq=False)
class Bundle:
    manifest: Manifest
    tensors: Tensors = field(repr=False)
    """Read-only float32 views of `content`."""
    identity: str
    """The hex SHA-256 of the signed payload."""
    key: PublicKey
    digests: dict[str, str]
    """The hex SHA-256 of each signed member."""
    content: bytes = field(repr=False)

    @property
    def signer(self) -> str:
        return self.key.fingerprint

    @property
    def short_identity(self) -> str:
        return short(self.identity)


def short(digest: str) -> str:
    """Enough of an identity or a fingerprint to name it in a table or a command."""
    return digest[:12]


def sign_bundle(manifest: Manifest, tensors: Tensors, key: EllipticCurvePrivateKey) -> Bundle:
    """Raise `BadBundle` for anything that a reader would refuse."""
    text = manifest_text.encode(manifest)
    pieces = weights.encode(tensors, expected_shapes(manifest))
    digests = {MANIFEST: _sha256([text]), WEIGHTS: _sha256(pieces)}
    content = archive.pack(pieces, text, signature.sign(signature.statement(digests), key))
    return _interpret(content, archive.unpack(content), digests, PublicKey(key.public_key()))


def verify_bundle(content: bytes, keys: Iterable[PublicKey]) -> Bundle:
    """Neither manifest nor tensors are interpreted unless one of `keys` signed them."""
    members = archive.unpack(content)
    payload, key = signature.verify(bytes(members[SIGNATURE]), keys)
    digests = {name: _sha256([members[name]]) for name in (MANIFEST, WEIGHTS)}
    if payload != signature.statement(digests):
        raise BadBundle("its members are not what was signed, so it was altered after signing")
    return _interpret(content, members, digests, key)


def read_content(path: Path) -> bytes:
    """Read a file once, unless its length and its last bytes show that it is no bundle."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise BadBundle("it is not a regular file")
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - archive.DIRECTORY_BYTES))
        archive.member_sizes(file.read(archive.DIRECTORY_BYTES), size)
        file.seek(0)
        return file.read(size)


def _interpret(
    content: bytes, members: dict[str, memoryview], digests: dict[str, str], key: PublicKey
) -> Bundle:
    manifest = manifest_text.decode(bytes(members[MANIFEST]))
    tensors = weights.decode(members[WEIGHTS], expected_shapes(manifest))
    identity = _sha256([signature.statement(digests)])
    return Bundle(manifest, tensors, identity, key, digests, content)


def _sha256(pieces: Iterable[Bytes]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()
