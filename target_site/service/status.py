"""Whether the source can be reached, which models have come from it, and what is wrong."""

from datetime import datetime
from pathlib import Path
from shutil import disk_usage

from shared.bundle.signed import short
from shared.schema import Record
from shared.service.locks import is_running
from shared.service.protocol import PIECE_BYTES, Status
from shared.storage.home import Home
from target_site.models import list_models
from target_site.service.diagnosis import connection_fault
from target_site.service.inbox import Inbox
from target_site.service.membership import read_membership
from target_site.service.sent import sent_log


class ModelStatus(Record):
    identity: str
    checked: datetime
    receipt: Status
    """What the source is told."""
    adapted: str | None
    approved: bool
    problem: str | None


class NodeStatus(Record):
    source: str
    running: bool
    reachable: bool
    percent_arrived: int | None
    """Of a bundle that is on its way."""
    models: tuple[ModelStatus, ...]
    sent_log: Path
    faults: tuple[str, ...]


def join_lock(home: Home) -> Path:
    return home.folder("service") / "join.lock"


def node_log(home: Home) -> Path:
    return home.folder("service") / "node.log"


def stopping_mark(home: Home) -> Path:
    """There while the node ends soon after each start, though the source answers."""
    return home.folder("service") / "node-keeps-stopping"


def node_status() -> NodeStatus:
    """Contacts the source, once."""
    home = Home.of("target")
    inbox, fault, running = Inbox(home), connection_fault(home), is_running(join_lock(home))
    approved = {model.listing.identity for model in list_models(home) if model.approved}
    models = [
        ModelStatus(
            identity=delivery.offer.identity,
            checked=delivery.checked,
            receipt=delivery.status,
            adapted=delivery.adapted,
            approved=delivery.adapted in approved,
            problem=delivery.problem,
        )
        for delivery in inbox.deliveries()
    ]
    undecided = [it for it in models[-1:] if not it.approved]
    faults = [
        None if running else "The node is not running. Start it with `target-site join`.",
        fault or (_keeps_stopping(home) if running and stopping_mark(home).exists() else None),
        inbox.trouble_file.read_text() if inbox.trouble_file.exists() else None,
        f"The disk of {home.root} is full." if disk_usage(home.root).free < PIECE_BYTES else None,
        *(f"Model {short(it.identity)}: {it.problem}" for it in undecided if it.problem),
    ]
    share = inbox.pieces_held(offer) / offer.pieces if (offer := inbox.offer()) else 0
    return NodeStatus(
        source=read_membership(home).invitation.address,
        running=running,
        reachable=fault is None,
        percent_arrived=int(100 * share) if 0 < share < 1 else None,
        models=tuple(models),
        sent_log=sent_log(home),
        faults=tuple(filter(None, faults)),
    )


def _keeps_stopping(home: Home) -> str:
    return f"The node keeps stopping, so no model can arrive. {node_log(home)} says why."
