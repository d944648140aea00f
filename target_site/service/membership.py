"""Which source this site joins, by what route, and the key by which the source knows it."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import Field, ValidationError

from shared.errors import Refusal, WrongUsage
from shared.keys.public import PublicKey
from shared.schema import Record
from shared.service.enrolment import (
    Invitation,
    private_pem,
    read_private_key,
    require_fingerprint,
)
from shared.service.records import find_record
from shared.storage import ledger
from shared.storage.files import write_file
from shared.storage.home import Home
from shared.storage.records import save_record
from shared.storage.text import read_text

_MOST_INVITATION_BYTES = 100_000


class Membership(Record):
    format_version: Literal[1] = 1
    invitation: Invitation
    proxy: Annotated[str | None, Field(repr=False)] = None
    """May hold a password. Without it, `HTTPS_PROXY` and `NO_PROXY` decide."""
    proxy_authority: str = ""
    """In PEM form, the certificates of a proxy that inspects TLS."""

    def trust(self) -> ssl.SSLContext:
        """No public authority can vouch for the source."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.invitation.authority + self.proxy_authority)
        return context


@dataclass(frozen=True)
class Enrolment:
    invitation: Invitation
    key: PublicKey


def enrol(
    invitation_file: Path,
    out: Path = Path("node.pub"),
    *,
    fingerprint: str | None = None,
    proxy: str | None = None,
    proxy_ca: Path | None = None,
) -> Enrolment:
    """Take up an invitation, and write the key for the source to enrol. It never changes."""
    home, invitation = Home.of("target"), _read_invitation(invitation_file)
    require_fingerprint(invitation_file, invitation.fingerprint, fingerprint)
    membership = Membership(
        invitation=invitation,
        proxy=_proxy_url(proxy) if proxy else None,
        proxy_authority=_certificates(proxy_ca) if proxy_ca else "",
    )
    with home.locked("enrolment"):
        if not _key_file(home).exists():
            write_file(_key_file(home), private_pem(ec.generate_private_key(ec.SECP384R1())))
        save_record(home.folder("service") / "membership.json", membership)
    key = PublicKey(node_key(home).public_key())
    write_file(out, key.pem, public=True)
    ledger.record(home, "enrolled", source=invitation.address, key=key.fingerprint)
    return Enrolment(invitation, key)


def read_membership(home: Home) -> Membership:
    membership = find_record(home.folder("service") / "membership.json", Membership)
    if membership is None:
        raise Refusal(
            "This site has taken up no invitation. Ask the source for its invitation.json, "
            "and run `target-site enrol invitation.json`."
        )
    return membership


def node_key(home: Home) -> ec.EllipticCurvePrivateKey:
    return read_private_key(_key_file(home))


def _key_file(home: Home) -> Path:
    return home.folder("keys") / "service-node.pem"


def _read_invitation(path: Path) -> Invitation:
    try:
        if path.stat().st_size <= _MOST_INVITATION_BYTES:
            return Invitation.model_validate_json(read_text(path))
    except ValidationError:
        pass
    raise Refusal(
        f"{path} is not an invitation. Give the invitation.json that `source-site certify` wrote."
    )


def _proxy_url(typed: str) -> str:
    url = typed.strip() if "://" in typed else f"http://{typed.strip()}"
    parts = re.fullmatch(r"(https?://)(.+@)?((?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?)/?", url, re.I)
    if parts is None:
        raise WrongUsage("--proxy takes an address such as http://proxy.example.org:3128.")
    # Passwords hold marks such as # and /, which would end the address.
    return parts[1] + quote(parts[2] or "", safe=":@%") + parts[3]


def _certificates(path: Path) -> str:
    """Windows exports DER, and others PEM."""
    content = path.read_bytes()
    try:
        found = (
            x509.load_pem_x509_certificates(content)
            if b"-----BEGIN" in content
            else [x509.load_der_x509_certificate(content)]
        )
    except ValueError:
        raise Refusal(
            f"{path} holds no certificate. Ask IT for the proxy's, as a .pem or .cer file."
        ) from None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in found)
