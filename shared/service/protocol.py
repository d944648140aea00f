"""All that passes between the sites: offers and pieces one way, receipts the other."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shared.bundle.archive import MOST_BYTES, OVERHEAD_BYTES
from shared.bundle.manifest import Sha256
from shared.schema import Record

PIECE_BYTES = 4 * 2**20
"""Takes 17 s at 2 Mbit/s. A hospital keeps each whole piece through any interruption."""


class Status(StrEnum):
    """None depends on the hospital's scans: not on the fit, the outcome or the approval."""

    MISSING = "missing"
    RECEIVING = "receiving"
    RECEIVED = "received"
    VERIFIED = "verified"
    FINISHED = "finished"
    ALTERED = "refused-altered"
    UNPINNED = "refused-unpinned"
    OUTDATED = "refused-outdated"
    FAILED = "failed"

    @property
    def wants_pieces(self) -> bool:
        return self in (Status.MISSING, Status.RECEIVING)

    @property
    def is_fault(self) -> bool:
        return self in (Status.ALTERED, Status.UNPINNED, Status.OUTDATED, Status.FAILED)

    @property
    def is_accepted(self) -> bool:
        return self in (Status.VERIFIED, Status.FINISHED)


class Offer(Record):
    format_version: Literal[1] = 1
    identity: Sha256
    size: Annotated[int, Field(gt=0, le=sum(MOST_BYTES.values()) + OVERHEAD_BYTES)]
    publication: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """New each time, so that publishing a bundle again retries it wherever it was refused."""

    @property
    def pieces(self) -> int:
        return -(-self.size // PIECE_BYTES)


class Parcel(Record):
    """An offer with one piece of its bundle or, with none, a request for a receipt."""

    offer: Offer
    index: Annotated[int, Field(ge=0)] | None = None
    data: Annotated[bytes, Field(repr=False)] = b""

    @model_validator(mode="after")
    def _fits_the_offer(self) -> Self:
        left = 0 if self.index is None else self.offer.size - self.index * PIECE_BYTES
        if len(self.data) != min(left, PIECE_BYTES) or (self.index is not None and not self.data):
            raise ValueError("the piece does not fit the offer")
        return self


class Receipt(Record):
    identity: Sha256 | None
    """None if the message could not be understood."""
    status: Status
