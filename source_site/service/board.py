"""What the source knows of each hospital. `serve` writes it and `status` reads it."""

import base64
import os
import threading
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, Field

from shared.schema import Record
from shared.service.enrolment import clock_fault
from shared.service.protocol import Offer, Status
from shared.service.records import now, share_record
from shared.storage.records import load_record
from source_site.service.folder import ServiceFolder


class Entry(Record):
    online: bool = False
    seen: datetime | None = None
    """When it last connected, went offline or sent a receipt."""
    holds: str | None = None
    """The identity of the newest bundle that it has verified."""
    offer: Offer | None = None
    status: Status | None = None
    delivered: frozenset[int] = frozenset()
    """The pieces of `offer` for which there is a receipt."""
    progressed: datetime | None = None
    """When a delivery last began, resumed or advanced."""
    clock: str | None = None


class Knowledge(Record):
    format_version: Literal[1] = 1
    hospitals: dict[str, Entry] = Field(default_factory=dict)
    """By fingerprint."""
    stranger_seen: datetime | None = None
    """When a node that is not enrolled last tried to connect."""


class _Refused(Record):
    """A line of nginx's log. It is not authenticated, so it only ever informs a message."""

    at: AwareDatetime
    key: str
    signed_at: AwareDatetime


def read_knowledge(folder: ServiceFolder) -> Knowledge:
    return load_record(folder.state / "board.json", Knowledge)


class Board:
    def __init__(self, folder: ServiceFolder) -> None:
        self._folder = folder
        self._knowledge = read_knowledge(folder)
        self._lock = threading.RLock()
        for fingerprint in self._knowledge.hospitals:
            self.update(fingerprint, online=False)

    def entry(self, fingerprint: str) -> Entry:
        return self._knowledge.hospitals.get(fingerprint, Entry())

    def update(self, fingerprint: str, **changes: object) -> None:
        with self._lock:
            entry = self.entry(fingerprint).model_copy(update=changes)
            self._save(hospitals=self._knowledge.hospitals | {fingerprint: entry})

    def note_refusals(self) -> None:
        """Take in what nginx has logged of refused nodes, and empty its log."""
        log = self._folder.state / "refusals.log"
        if not log.exists() or not (lines := log.read_bytes().splitlines()):
            return
        os.truncate(log, 0)
        enrolled = {
            base64.b64encode(hospital.key.encode()).decode(): hospital.fingerprint
            for hospital in self._folder.hospitals()
        }
        latest: dict[str | None, _Refused] = {}
        for line in lines:
            try:
                refused = _Refused.model_validate_json(line)
            except ValueError:
                continue
            latest[enrolled.get(refused.key)] = refused
        for fingerprint, refused in latest.items():
            if fingerprint is None:
                self._save(stranger_seen=now())
            else:
                ahead = (refused.signed_at - refused.at).total_seconds()
                self.update(fingerprint, clock=clock_fault(ahead))

    def _save(self, **changes: object) -> None:
        with self._lock:
            self._knowledge = self._knowledge.model_copy(update=changes)
            share_record(self._folder.state / "board.json", self._knowledge)
