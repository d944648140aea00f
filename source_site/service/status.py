"""Who is enrolled, who has which model, and what is wrong."""

from datetime import datetime, timedelta

from cryptography import x509

from shared.schema import Record
from shared.service.locks import is_running
from shared.service.protocol import Offer, Status
from shared.service.records import now, spell_time
from source_site.service.board import Entry, read_knowledge
from source_site.service.folder import Hospital, ServiceFolder

_NOTICE_OF_EXPIRY = timedelta(days=30)
_LONGEST_STANDSTILL = timedelta(minutes=15)
_ADVICE = {
    Status.ALTERED: "The bundle did not arrive as it was signed. Run `source-site publish` again.",
    Status.UNPINNED: "It has not pinned this site's key, or has revoked it. Send it bundle.pub.",
    Status.OUTDATED: "It already has a newer model from this site. Export and publish again.",
    Status.FAILED: "It could not take the bundle in. Its own `target-site status` says why.",
}


class HospitalStatus(Record):
    name: str
    fingerprint: str
    online: bool
    seen: datetime | None
    holds: str | None
    """The identity of the newest bundle that it has verified."""
    status: Status | None
    """Its last receipt for the published bundle."""
    percent_delivered: int
    fault: str | None


class ServiceStatus(Record):
    address: str
    running: bool
    certificate_expires: datetime
    published: str | None
    hospitals: tuple[HospitalStatus, ...]
    stranger_seen: datetime | None
    """When a node that is not enrolled last tried to connect."""
    faults: tuple[str, ...]


def service_status() -> ServiceStatus:
    folder = ServiceFolder.open()
    setup, offer, knowledge = folder.setup(), folder.offer(), read_knowledge(folder)
    running = is_running(folder.lock)
    hospitals = [
        _describe(hospital, knowledge.hospitals.get(hospital.fingerprint, Entry()), offer, running)
        for hospital in folder.hospitals()
    ]
    faults = [
        None if running else "The service is not running. Start it with `source-site serve`.",
        certificate_fault(folder),
        _bundle_fault(folder, offer),
        *(f"{hospital.name}: {hospital.fault}" for hospital in hospitals if hospital.fault),
    ]
    return ServiceStatus(
        address=setup.invitation.address,
        running=running,
        certificate_expires=_expiry(folder),
        published=offer.identity if offer else None,
        hospitals=tuple(hospitals),
        stranger_seen=knowledge.stranger_seen,
        faults=tuple(filter(None, faults)),
    )


def certificate_fault(folder: ServiceFolder) -> str | None:
    expiry = _expiry(folder)
    if expiry - now() > _NOTICE_OF_EXPIRY:
        return None
    state = "Expired certificate: it ran out" if expiry < now() else "The certificate runs out"
    return f"{state} on {spell_time(expiry)}. Renew it with `source-site certify`."


def _expiry(folder: ServiceFolder) -> datetime:
    pem = folder.certificate_file.read_bytes()
    return x509.load_pem_x509_certificate(pem).not_valid_after_utc


def _bundle_fault(folder: ServiceFolder, offer: Offer | None) -> str | None:
    if offer is None:
        return None
    file = folder.bundle_file(offer)
    if file.exists() and file.stat().st_size == offer.size:
        return None
    return f"{file} is missing or cut off. Run `source-site publish` again."


def _delay(entry: Entry) -> str | None:
    if not entry.online:
        state = "It is offline, and will get the model when it returns"
    elif entry.progressed and now() - entry.progressed > _LONGEST_STANDSTILL:
        state = f"Its delivery has stood still since {spell_time(entry.progressed)}"
    else:
        return None
    return f"{state}. If a proxy or a firewall blocks it, its own `target-site status` says so."


def _describe(
    hospital: Hospital, entry: Entry, offer: Offer | None, running: bool
) -> HospitalStatus:
    current = offer if offer == entry.offer else None
    status = entry.status if current else None
    fault = entry.clock or (_ADVICE.get(status) if status else None)
    if running and offer and not (status and status.is_accepted):
        fault = fault or _delay(entry)
    return HospitalStatus(
        name=hospital.name,
        fingerprint=hospital.fingerprint,
        online=running and entry.online,
        seen=entry.seen,
        holds=entry.holds,
        status=status,
        percent_delivered=100 * len(entry.delivered) // current.pieces if current else 0,
        fault=fault,
    )
