"""What the two sites swap once, by any channel: an invitation, and a hospital's public key."""

import hashlib
import ipaddress
from pathlib import Path
from typing import Annotated, Literal

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from pydantic import Field, field_validator

from shared.errors import Refusal
from shared.keys.keyring import hex_digits
from shared.schema import Record

Host = Annotated[str, Field(pattern=r"^[a-z0-9._:-]{1,253}$")]
Port = Annotated[int, Field(ge=1, le=65535)]

MOST_SECONDS_AHEAD, MOST_SECONDS_BEHIND = 5, 305
"""How far Flower lets a hospital's clock differ from the source's."""


class Invitation(Record):
    format_version: Literal[1] = 1
    host: Host
    port: Port
    authority: Annotated[str, Field(max_length=10_000, pattern=r"^[ -~\r\n]+$")]
    """In PEM form, the certificate of the source's own certificate authority."""

    @field_validator("host")
    @classmethod
    def _has_no_port(cls, host: str) -> str:
        return str(ipaddress.IPv6Address(host)) if ":" in host else host

    @field_validator("authority")
    @classmethod
    def _is_a_certificate(cls, pem: str) -> str:
        x509.load_pem_x509_certificate(pem.encode())
        return pem

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.address}\n{self.authority}".encode()).hexdigest()


def require_fingerprint(path: Path, actual: str, expected: str | None) -> None:
    if expected is not None and hex_digits(expected) != actual:
        raise Refusal(
            f"{path} has the fingerprint {actual}, not {expected}. Nothing was changed. "
            "Check the fingerprint with the other site, and ask it for the file again."
        )


def private_pem(key: EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_private_key(path: Path) -> EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except ValueError:
        key = None
    if not isinstance(key, EllipticCurvePrivateKey):
        raise Refusal(f"{path} is damaged. Restore it from a backup.")
    return key


def clock_fault(seconds_ahead: float) -> str | None:
    """Describe a difference that Flower refuses. It is measured only to about a second."""
    if -MOST_SECONDS_BEHIND + 1 < seconds_ahead < MOST_SECONDS_AHEAD - 1:
        return None
    return (
        f"Wrong clock: the hospital's is {abs(seconds_ahead):,.0f} s "
        f"{'ahead of' if seconds_ahead > 0 else 'behind'} the source's. "
        "Set both machines by a time server."
    )
