"""Transfers that are cut, slowed or stalled."""

import os
import signal
from datetime import timedelta

import pytest

from shared.bundle.store import kept_path
from shared.service.protocol import PIECE_BYTES
from shared.service.records import now
from source_site.service import status
from tests.service.deployment import wait_until

pytestmark = pytest.mark.server


def test_transfer_resumes_after_either_side_is_killed(source, hospital, proxy):
    bundle, b = source.sign("resnet18"), hospital(proxy=proxy.url)
    b.pin(source, bundle)
    offer = source.publish()

    first_piece = set()
    for victim, pieces in ((b, 2.5), (source, 8.5)):
        proxy.allowance = pieces * PIECE_BYTES
        b.start()
        wait_until(lambda: proxy.downloaded >= proxy.allowance, "the link stalls in a piece")
        assert 0 < b.inbox.pieces_held(offer) < offer.pieces
        source.await_receipt(b, "receiving")
        first_piece |= {it.stat().st_mtime_ns for it in b.home.root.rglob("0.piece")}
        victim.kill()
    assert len(first_piece) == 1
    before_restart = proxy.downloaded
    proxy.allowance = float("inf")
    source.start()

    source.await_receipt(b, "verified", "finished")
    assert kept_path(b.home, bundle.identity).read_bytes() == bundle.content
    assert proxy.downloaded - before_restart < offer.size - 2 * PIECE_BYTES


def test_slow_link_holds_up_nobody(source, hospital, proxy):
    bundle = source.sign("resnet18")
    slow, fast = hospital("Slow", proxy=proxy.url), hospital("Fast")
    for each in (slow, fast):
        each.pin(source, bundle)
    proxy.bits_per_second = 2_000_000
    offer = source.publish()
    slow.start()
    wait_until(lambda: proxy.downloaded > 100_000, "the slow transfer is under way")

    fast.start()
    source.await_receipt(fast, "verified", "finished")
    wait_until(lambda: source.view_of(slow).percent_delivered, "a piece crosses at 2 Mbit/s")
    assert slow.inbox.pieces_held(offer) < offer.pieces

    # A newer model replaces the one in transit, and arrives whole at the same speed.
    newer = source.sign()
    source.publish()
    source.await_receipt(slow, "verified", "finished")
    assert source.view_of(slow).holds == newer.identity


def test_proxy_that_cuts_off_downloads_is_noticed_at_both_ends(
    source, hospital, proxy, monkeypatch
):
    bundle, b = source.sign(), hospital(proxy=proxy.url)
    b.pin(source, bundle)
    source.publish()
    proxy.largest_answer = len(bundle.content) // 2
    b.start()
    wait_until(b.inbox.trouble_file.exists, "the download breaks off")
    assert "cutting off large answers" in b.site.status()["faults"][0]
    assert source.view_of(b).fault is None
    monkeypatch.setattr(status, "now", lambda: now() + timedelta(minutes=16))
    assert "stood still" in source.view_of(b).fault


def test_serve_ends_with_a_message_if_nginx_dies(source):
    os.kill(int((source.service.state / "nginx.pid").read_text()), signal.SIGTERM)
    assert source.process.wait(120) == 1
    assert "nginx stopped" in source.site.log("serve").read_text()
    assert "not running" in source.status().faults[0]
    source.start()
