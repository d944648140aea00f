"""Takes the published bundle to one connected hospital, and collects its receipts.

Flower drops a message without a word if its node restarts or its link fails at the wrong
moment. So every message is safe to repeat, and since a node answers in order, a receipt shows
that any earlier message still unanswered is lost.
"""

import threading
import time

from flwr.app import Message

from shared.console.messages import note
from shared.service.envelope import pack_parcel, read_receipt
from shared.service.protocol import PIECE_BYTES, Offer, Parcel, Status
from shared.service.records import now
from source_site.service.board import Board, Entry
from source_site.service.folder import Hospital, ServiceFolder
from source_site.service.link import LinkGrid

_PIECES_IN_FLIGHT = 4
_SECONDS_TO_LIVE = 3600
_SECONDS_BETWEEN_STEPS, _SECONDS_BETWEEN_IDLE_STEPS = 0.25, 1
_SOONEST_QUESTION, _SOONEST_REMINDER, _LATEST_QUESTION = 1, 30, 300


class Courier:
    def __init__(
        self, folder: ServiceFolder, board: Board, grid: LinkGrid, hospital: Hospital, node: int
    ) -> None:
        self._folder, self._board, self._grid = folder, board, grid
        self._hospital, self._node = hospital, node
        self._offer: Offer | None = None
        self._status: Status | None = None
        # Message ids in the order sent, with the piece that each carries.
        self._unanswered: dict[str, int | None] = {}
        self._last_sent = self._last_news = time.monotonic()
        self.dismissed = threading.Event()

    def run(self) -> None:
        while not self.dismissed.is_set():
            self.step()
            busy = self._unanswered and time.monotonic() - self._last_news < _SOONEST_REMINDER
            self.dismissed.wait(_SECONDS_BETWEEN_STEPS if busy else _SECONDS_BETWEEN_IDLE_STEPS)
        self._grid.withdraw(self._unanswered)

    def step(self) -> None:
        offer = self._folder.offer()
        if offer is None:
            return
        if offer != self._offer:
            self._begin(offer)
        self._collect(offer)
        if self._status and self._status.wants_pieces:
            self._send_pieces(offer)
        if self._status != Status.FINISHED and self._question_is_due():
            self._send(Parcel(offer=offer))

    @property
    def _entry(self) -> Entry:
        return self._board.entry(self._hospital.fingerprint)

    def _record(self, **changes: object) -> None:
        self._board.update(self._hospital.fingerprint, **changes)

    def _note_progress(self) -> None:
        self._last_news = time.monotonic()
        self._record(progressed=now())

    def _begin(self, offer: Offer) -> None:
        self._grid.withdraw(self._unanswered)
        self._offer, self._status, self._unanswered = offer, None, {}
        self._note_progress()
        if self._entry.offer != offer:
            self._record(offer=offer, status=None, delivered=frozenset())
        self._send(Parcel(offer=offer))

    def _collect(self, offer: Offer) -> None:
        if not self._unanswered:
            return
        pulled = self._grid.pull_messages(list(self._unanswered))
        replies = {reply.metadata.reply_to_message_id: reply for reply in pulled}
        lost = []
        for message_id in list(self._unanswered):
            reply = replies.get(message_id)
            if self.dismissed.is_set():
                return
            if reply is None or reply.has_error():
                lost.append(message_id)
                if reply is None:
                    continue
            else:
                self._take(offer, self._unanswered.pop(message_id), _status_in(reply, offer))
            self._grid.withdraw(lost)
            while lost:
                del self._unanswered[lost.pop()]

    def _take(self, offer: Offer, piece: int | None, status: Status) -> None:
        before = self._entry
        delivered = before.delivered
        if piece is not None and status != Status.FAILED:
            delivered |= {piece}
        incomplete_after_all = status == Status.RECEIVING and len(delivered) == offer.pieces
        if status == Status.MISSING or incomplete_after_all:
            delivered = frozenset()
        if (status, delivered) != (self._status, before.delivered):
            self._note_progress()
        if status != before.status:
            note(f"{self._hospital.name}: {status}")
        self._status = status
        holds = offer.identity if status.is_accepted else before.holds
        self._record(status=status, delivered=delivered, holds=holds, seen=now(), clock=None)

    def _send_pieces(self, offer: Offer) -> None:
        in_flight = {piece for piece in self._unanswered.values() if piece is not None}
        wanted = sorted(set(range(offer.pieces)) - self._entry.delivered - in_flight)
        for index in wanted[: _PIECES_IN_FLIGHT - len(in_flight)]:
            try:
                with self._folder.bundle_file(offer).open("rb") as file:
                    file.seek(index * PIECE_BYTES)
                    data = file.read(PIECE_BYTES)
                parcel = Parcel(offer=offer, index=index, data=data)
            except (FileNotFoundError, ValueError):
                # Either a newer bundle has just replaced it, or `status` reports it damaged.
                return
            self._send(parcel)

    def _question_is_due(self) -> bool:
        """Ask less often the longer that nothing changes."""
        patient = self._unanswered or self._status in (None, Status.FAILED)
        soonest = _SOONEST_REMINDER if patient else _SOONEST_QUESTION
        pause = min(max(soonest, (self._last_sent - self._last_news) / 4), _LATEST_QUESTION)
        return time.monotonic() - self._last_sent >= pause

    def _send(self, parcel: Parcel) -> None:
        message = Message(pack_parcel(parcel), self._node, "query", ttl=_SECONDS_TO_LIVE)
        for message_id in filter(None, self._grid.push_messages([message])):
            self._unanswered[message_id] = parcel.index
        self._last_sent = time.monotonic()


def _status_in(reply: Message, offer: Offer) -> Status:
    try:
        receipt = read_receipt(reply)
    except ValueError:
        return Status.FAILED
    return receipt.status if receipt.identity == offer.identity else Status.FAILED
