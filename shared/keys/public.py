"""A signer's public key and its fingerprint."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    PublicFormat,
    load_pem_public_key,
)

from shared.errors import Refusal

_MOST_BYTES = 16_384


@dataclass(frozen=True)
class PublicKey:
    point: ec.EllipticCurvePublicKey

    @classmethod
    def from_pem(cls, pem: bytes, name: str = "The key") -> Self:
        try:
            point = load_pem_public_key(pem)
        except (ValueError, UnsupportedAlgorithm):
            point = None
        if not (isinstance(point, ec.EllipticCurvePublicKey) and point.curve.name == "secp256r1"):
            raise Refusal(
                f"{name} is not an ECDSA P-256 public key in PEM form. "
                "Give the .pub file that `source-site export` wrote beside the bundle."
            )
        return cls(point)

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls.from_pem(file.read(_MOST_BYTES), str(path))

    @property
    def pem(self) -> bytes:
        return self.point.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)

    @property
    def fingerprint(self) -> str:
        """The hex SHA-256 of the key's DER form."""
        der = self.point.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return hashlib.sha256(der).hexdigest()
