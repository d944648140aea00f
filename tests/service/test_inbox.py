"""The target's handling of what arrives, with no server."""

import secrets
from datetime import timedelta
from pathlib import Path

import pytest
from flwr.app import ConfigRecord, Message, Metadata, RecordDict

from shared.bundle.local import LocalFindings, ScannerCheck
from shared.bundle.manifest import Lineage
from shared.keys.keyring import revoke
from shared.service.envelope import pack_parcel, read_receipt
from shared.service.protocol import PIECE_BYTES, Offer, Parcel
from shared.service.records import now
from shared.storage.home import Home
from target_site import models
from target_site.service import inbox as inbox_module
from target_site.service.client_app import client_app
from target_site.service.inbox import Inbox
from target_site.service.reception import Reception
from tests.bundles import random_tensors, write_adapted, write_pinned_bundle


def offer_of(content, identity="a" * 64):
    return Offer(identity=identity, size=len(content), publication=secrets.token_hex(16))


def answer(content):
    metadata = Metadata(1, "id", 1, 2, "", "", now().timestamp(), 60, "query")
    reply = client_app(Home.of("target"))(Message(content, metadata=metadata), None)
    return read_receipt(reply).status


@pytest.fixture
def inbox():
    return Inbox(Home.of("target"))


@pytest.fixture
def bundle(tmp_path):
    return write_pinned_bundle(Home.of("source"), Home.of("target"), tmp_path / "bundle.pt")


def deliver(inbox, content, identity, minutes=0):
    offer = offer_of(content, identity)
    inbox.take(Parcel(offer=offer, index=0, data=content))
    with Reception(Home.of("target"), Path("nowhere"), timedelta(minutes=minutes)) as reception:
        reception.step()
    return Parcel(offer=offer)


def test_pieces_may_come_twice_and_in_any_order(inbox):
    first, second = bytes(PIECE_BYTES), b"the rest"
    offer = offer_of(first + second)
    assert inbox.take(Parcel(offer=offer)) == "missing"
    assert inbox.take(Parcel(offer=offer, index=1, data=second)) == "receiving"
    assert inbox.take(Parcel(offer=offer, index=1, data=second)) == "receiving"
    assert inbox.take(Parcel(offer=offer, index=0, data=first)) == "received"
    assert inbox.assemble(offer).read_bytes() == first + second


def test_only_the_newest_offer_takes_up_disk(inbox):
    for content in (b"one", b"two", b"three"):
        inbox.take(Parcel(offer=offer_of(content), index=0, data=content))
    assert [it.read_bytes() for it in Home.of("target").root.rglob("*.piece")] == [b"three"]


@pytest.mark.parametrize(
    ("offer", "piece"),
    [
        ({"publication": "../" * 10 + "xx"}, {}),
        ({"identity": "../keys/keyring"}, {}),
        ({"size": 2**30}, {}),
        ({"format_version": 2}, {}),
        ({}, {"index": 1}),
        ({}, {"index": -1}),
        ({}, {"data": b"longer than offered"}),
        ({}, {"command": "adapt"}),
    ],
)
def test_malformed_parcel_gets_a_bare_failure_and_is_not_stored(inbox, offer, piece):
    text = offer_of(b"abc").model_copy(update=offer).model_dump_json()
    record = ConfigRecord({"offer": text, "index": 0, "data": b"abc"} | piece)
    assert answer(RecordDict({"parcel": record})) == "failed"
    assert inbox.offer() is None
    assert "does not understand" in inbox.trouble_file.read_text()


def test_error_in_storing_a_piece_is_told_locally_only(inbox, monkeypatch):
    def fail(path, _):
        raise PermissionError(13, "Permission denied", str(path))

    parcel = pack_parcel(Parcel(offer=offer_of(b"abc"), index=0, data=b"abc"))
    with monkeypatch.context() as patched:
        patched.setattr(inbox_module, "write_file", fail)
        assert answer(parcel) == "failed"
    assert "Permission denied" in inbox.trouble_file.read_text()
    assert answer(parcel) == "received"
    assert not inbox.trouble_file.exists()


def test_bundle_other_than_the_one_announced_is_refused(inbox, bundle):
    assert inbox.take(deliver(inbox, bundle.content, "b" * 64)) == "refused-altered"


def test_bundle_under_a_revoked_key_is_refused(inbox, bundle):
    revoke(Home.of("target"), bundle.signer)
    assert inbox.take(deliver(inbox, bundle.content, bundle.identity)) == "refused-unpinned"


def test_end_of_adaptation_is_told_only_in_whole_steps(inbox, bundle, tmp_path, monkeypatch):
    adapted = write_adapted(Home.of("target"), bundle, tmp_path / "adapted.pt")
    question = deliver(inbox, bundle.content, bundle.identity, minutes=10)
    (delivery,) = inbox.deliveries()
    assert delivery.adapted == adapted.identity
    for seconds, status in ((599, "verified"), (600, "finished")):
        moment = delivery.checked + timedelta(seconds=seconds)
        monkeypatch.setattr(inbox_module, "now", lambda moment=moment: moment)
        assert inbox.take(question) == status


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        (LocalFindings(outcome="too few scans"), "not adapted (too few scans)"),
        (LocalFindings(scanners=(ScannerCheck(name="", cases=9, objection="odd"),)), "seem to fit"),
    ],
)
def test_model_that_did_not_adapt_or_fit_is_a_problem_until_one_does(
    inbox, bundle, tmp_path, findings, words
):
    home, lineage = Home.of("target"), Lineage(parent=bundle.identity, root_signer=bundle.signer)
    manifest = bundle.manifest.model_copy(update={"lineage": lineage, "local": findings})
    models.publish(home, manifest, random_tensors(manifest, 1), None)
    assert inbox.take(deliver(inbox, bundle.content, bundle.identity)) == "finished"
    assert words in inbox.deliveries()[0].problem

    by_hand = write_adapted(home, bundle, tmp_path / "adapted.pt")
    deliver(inbox, bundle.content, bundle.identity)
    (delivery,) = inbox.deliveries()
    assert (delivery.adapted, delivery.problem) == (by_hand.identity, None)
