"""Bundles on their way in, and what became of each. All of it survives a restart.

The node writes pieces; `join` puts them together and writes the deliveries.
"""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Literal

from shared.schema import Record
from shared.service.protocol import Offer, Parcel, Status
from shared.service.records import find_record, now
from shared.storage.files import replacing, write_file
from shared.storage.home import Home
from shared.storage.records import load_record, save_record


class Delivery(Record):
    format_version: Literal[1] = 1
    offer: Offer
    verdict: Status
    """`VERIFIED`, or why not."""
    checked: datetime
    finished: datetime | None = None
    """From when the source may hear that adaptation is over, however it went."""
    adapted: str | None = None
    """The identity of the adapted model."""
    problem: str | None = None
    """For this site's eyes only."""

    @property
    def status(self) -> Status:
        return Status.FINISHED if self.finished and self.finished <= now() else self.verdict


class Inbox:
    """Holds one offer at a time, so a source cannot fill the disk with unsigned bytes."""

    def __init__(self, home: Home) -> None:
        self._root = home.folder("service") / "inbox"
        self._deliveries = home.folder("service") / "deliveries"
        self.trouble_file = home.folder("service") / "trouble.txt"

    def take(self, parcel: Parcel) -> Status:
        offer = parcel.offer
        delivery = self.delivery(offer.identity)
        if delivery and (delivery.verdict.is_accepted or delivery.offer == offer):
            return delivery.status
        if parcel.index is not None:
            if self.offer() != offer:
                for earlier in self._root.glob("*/"):
                    shutil.rmtree(earlier, ignore_errors=True)
                save_record(self._root / "offer.json", offer)
            write_file(self._piece(offer, parcel.index), parcel.data)
        held = self.pieces_held(offer)
        if held == offer.pieces:
            return Status.RECEIVED
        return Status.RECEIVING if held else Status.MISSING

    def offer(self) -> Offer | None:
        return find_record(self._root / "offer.json", Offer)

    def pieces_held(self, offer: Offer) -> int:
        return sum(self._piece(offer, index).exists() for index in range(offer.pieces))

    def assemble(self, offer: Offer) -> Path:
        path = self._folder(offer) / "bundle.pt"
        if not path.exists():
            with replacing(path) as file:
                for index in range(offer.pieces):
                    file.write(self._piece(offer, index).read_bytes())
        return path

    def discard(self, offer: Offer) -> None:
        shutil.rmtree(self._folder(offer), ignore_errors=True)

    def delivery(self, identity: str) -> Delivery | None:
        return find_record(self._deliveries / f"{identity}.json", Delivery)

    def deliveries(self) -> list[Delivery]:
        """Oldest first."""
        found = [load_record(path, Delivery) for path in self._deliveries.glob("*.json")]
        return sorted(found, key=lambda delivery: delivery.checked)

    def save(self, delivery: Delivery) -> None:
        save_record(self._deliveries / f"{delivery.offer.identity}.json", delivery)

    def _folder(self, offer: Offer) -> Path:
        return self._root / f"{offer.publication}-{offer.size}"

    def _piece(self, offer: Offer, index: int) -> Path:
        return self._folder(offer) / f"{index}.piece"
