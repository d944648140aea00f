"""The source's side of a delivery, against the real ClientApp over a link that loses messages."""

import itertools
import random
import secrets
from types import SimpleNamespace

import pytest
from flwr.supercore.task_identity import TaskIdentity

from shared.service.protocol import PIECE_BYTES, Offer
from shared.service.records import share_record
from shared.storage.home import Home
from source_site.service import courier as courier_module
from source_site.service.board import Board
from source_site.service.courier import Courier
from source_site.service.folder import Hospital, ServiceFolder
from target_site.service.client_app import client_app
from target_site.service.inbox import Inbox

HOSPITAL = Hospital(name="B", key="key", fingerprint="f")


class LossyGrid:
    def __init__(self, loss, seed=0):
        self.loss, self.random = loss, random.Random(seed)
        self.app, self.ids, self.replies = client_app(Home.of("target")), itertools.count(), {}

    def push_messages(self, messages):
        (message,) = messages
        message_id = message.metadata.__dict__["_message_id"] = str(next(self.ids))
        if self.random.random() >= self.loss:
            reply = self.app(message, None)
            if self.random.random() >= self.loss:
                self.replies[message_id] = reply
        return [message_id]

    def pull_messages(self, message_ids):
        return [self.replies.pop(it) for it in message_ids if it in self.replies]

    def withdraw(self, message_ids):
        pass


@pytest.fixture
def published(monkeypatch):
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
    seconds = itertools.count(step=5)
    monkeypatch.setattr(courier_module, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    folder, content = ServiceFolder.open(), secrets.token_bytes(5 * PIECE_BYTES + 1)
    offer = Offer(identity="a" * 64, size=len(content), publication="b" * 32)
    folder.bundle_file(offer).write_bytes(content)
    share_record(folder.offer_file, offer)
    return folder, offer, content


def deliver(folder, grid, until):
    board = Board(folder)
    courier = Courier(folder, board, grid, HOSPITAL, node=2)
    for _ in range(2000):
        courier.step()
        if until(board.entry(HOSPITAL.fingerprint)):
            return
    pytest.fail("the delivery is stuck")


@pytest.mark.parametrize("seed", range(3))
def test_bundle_arrives_though_a_third_of_all_messages_are_lost(published, seed):
    folder, offer, content = published
    deliver(folder, LossyGrid(1 / 3, seed), until=lambda entry: entry.status == "received")
    assert Inbox(Home.of("target")).assemble(offer).read_bytes() == content


@pytest.mark.parametrize("lost", ["0.piece", "*.piece"])
def test_pieces_that_the_hospital_lost_are_sent_again(published, lost):
    folder, offer, content = published
    deliver(folder, LossyGrid(0), until=lambda entry: len(entry.delivered) > 1)
    for piece in Home.of("target").root.rglob(lost):
        piece.unlink()
    deliver(folder, LossyGrid(0), until=lambda entry: entry.status == "received")
    assert Inbox(Home.of("target")).assemble(offer).read_bytes() == content
