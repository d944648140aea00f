"""What the site's own account does for the service. A running `serve` follows within seconds."""

import os
import re
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import ValidationError

from shared.bundle.faults import BadBundle, UnknownSigner
from shared.bundle.signed import read_content, verify_bundle
from shared.bundle.store import last_signed
from shared.console.messages import note
from shared.errors import Refusal, WrongUsage
from shared.keys.keyring import known_keys
from shared.keys.public import PublicKey
from shared.service.enrolment import Invitation, require_fingerprint
from shared.service.protocol import Offer
from shared.service.records import find_record, now, share_record
from shared.storage import ledger
from shared.storage.files import replacing, write_file
from shared.storage.home import Home
from shared.storage.settings import data_folder, load_settings
from source_site.service.certificates import Credential, issue, new_authority
from source_site.service.folder import NAME_PATTERN, Hospital, Roster, ServiceFolder, Setup

DEFAULT_PORT = 8443
CERTIFICATE_LIFETIME = timedelta(days=397)
_MOST_KEY_BYTES = 16_384


@dataclass(frozen=True)
class Certification:
    invitation: Invitation
    expires: datetime
    invitation_changed: bool
    """Hospitals that hold the earlier invitation need this one."""


def certify(
    host: str | None = None, port: int | None = None, out: Path = Path("invitation.json")
) -> Certification:
    """Make or renew the server's certificate. The authority's key stays in the site's home."""
    home, folder = Home.of("source"), ServiceFolder.open()
    private = (home.root, data_folder(load_settings(home), None).absolute())
    with home.locked("service"):
        earlier = setup.invitation if (setup := find_record(folder.setup_file, Setup)) else None
        if host is None and earlier is None:
            raise WrongUsage("Give --host, the name or address that hospitals will connect to.")
        authority = _authority(home)
        invitation = _invitation(host, port, earlier, authority)
        server = issue(authority, [invitation.host], CERTIFICATE_LIFETIME)
        with replacing(folder.certificate_file) as file:
            # Before it takes its place, or a running `serve` could find it unreadable.
            os.fchmod(file.fileno(), 0o640)
            file.write(server.secret_pem.encode())
        share_record(folder.setup_file, Setup(invitation=invitation, private=private))
        share_record(out, invitation)
    expires = server.certificate.not_valid_after_utc
    ledger.record(home, "certified", address=invitation.address, expires=expires)
    return Certification(invitation, expires, earlier not in (None, invitation))


def enrol(name: str, key_file: Path, fingerprint: str | None = None) -> Hospital:
    """Let a hospital connect. `fingerprint`, if given, must be that of its key."""
    home, folder, key = Home.of("source"), ServiceFolder.open(), _node_key(key_file)
    require_fingerprint(key_file, key.fingerprint, fingerprint)
    if not re.fullmatch(NAME_PATTERN, name := name.strip()):
        raise WrongUsage("A hospital's name is up to 64 letters, digits, spaces and . ' - marks.")
    hospital = Hospital(name=name, key=key.pem.decode(), fingerprint=key.fingerprint)
    with home.locked("service"):
        hospitals = folder.hospitals()
        if hospital in hospitals:
            return hospital
        for other in hospitals:
            if other.key == hospital.key or other.name.casefold() == name.casefold():
                raise Refusal(
                    f"{other.name} is already enrolled under this "
                    f"{'key' if other.key == hospital.key else 'name'}. "
                    f'To replace it, first run `source-site hospitals remove "{other.name}"`.'
                )
        share_record(folder.roster_file, Roster(hospitals=(*hospitals, hospital)))
    ledger.record(home, "enrolled", hospital=name, key=hospital.fingerprint)
    return hospital


def remove(name: str) -> Hospital:
    home, folder = Home.of("source"), ServiceFolder.open()
    with home.locked("service"):
        by_name = {hospital.name.casefold(): hospital for hospital in folder.hospitals()}
        removed = by_name.pop(name.strip().casefold(), None)
        if removed is None:
            raise Refusal(f"No hospital is enrolled as {name}. `source-site status` lists them.")
        share_record(folder.roster_file, Roster(hospitals=tuple(by_name.values())))
    ledger.record(home, "removed", hospital=removed.name, key=removed.fingerprint)
    return removed


def publish(path: Path | None = None) -> Offer:
    """Offer a bundle that this site signed, by default its last, to every enrolled hospital."""
    home, folder = Home.of("source"), ServiceFolder.open()
    path = path or last_signed(home)
    if path is None:
        raise Refusal("This site has exported no bundle yet. Run `source-site export` first.")
    keys = [key.public for key in known_keys(home).values() if key.own and not key.revoked]
    try:
        bundle = verify_bundle(read_content(path), keys)
    except BadBundle as fault:
        raise Refusal(f"{path} is not published: {fault}. Export it again.") from None
    except UnknownSigner:
        raise Refusal(
            f"{path} is not signed by this site, or its key was revoked. Export it again."
        ) from None
    offer = Offer(
        identity=bundle.identity, size=len(bundle.content), publication=secrets.token_hex(16)
    )
    with home.locked("service"):
        earlier = folder.offer()
        write_file(folder.bundle_file(offer), bundle.content, public=True)
        share_record(folder.offer_file, offer)
        if earlier:
            folder.bundle_file(earlier).unlink(missing_ok=True)
    ledger.record(home, "published", model=offer.identity)
    return offer


def _authority(home: Home) -> Credential:
    path = home.folder("keys") / "service-authority.pem"
    if path.exists():
        authority = Credential.read(path)
        if authority.certificate.not_valid_after_utc > now() + CERTIFICATE_LIFETIME:
            return authority
        note("The site's certificate authority is near its end, so a new one replaces it.")
    authority = new_authority()
    write_file(path, authority.secret_pem)
    return authority


def _invitation(
    host: str | None, port: int | None, earlier: Invitation | None, authority: Credential
) -> Invitation:
    if earlier:
        host, port = host or earlier.host, port or earlier.port
    try:
        return Invitation(
            host=str(host).strip().strip("[].").lower(),
            port=port or DEFAULT_PORT,
            authority=authority.public_pem,
        )
    except ValidationError:
        raise WrongUsage(
            f"{host} is not a host name or an IP address. Leave out https:// and any path, "
            "and give the port with --port."
        ) from None


def _node_key(path: Path) -> PublicKey:
    with path.open("rb") as file:
        try:
            point = load_pem_public_key(file.read(_MOST_KEY_BYTES))
        except (ValueError, UnsupportedAlgorithm):
            point = None
    if not (isinstance(point, EllipticCurvePublicKey) and point.curve.name == "secp384r1"):
        raise Refusal(
            f"{path} is not a node's public key. Give the node.pub that `target-site enrol` wrote."
        )
    return PublicKey(point)
