"""Whom and what each side turns away, and what it then says."""

import ssl
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from flwr.supernode import node_auth_http_interceptor

from shared.service.protocol import PIECE_BYTES
from shared.service.records import now
from source_site.service import administration
from source_site.service.link import Link
from target_site.models import list_models
from tests.service.deployment import Hospital, Source, descendants, wait_until
from tests.support import run

pytestmark = pytest.mark.server


def listening(pid):
    """Where a process and its children listen, as the kernel writes addresses."""
    links = {
        str(descriptor.resolve().name)
        for each in (pid, *descendants(pid))
        for descriptor in Path(f"/proc/{each}/fd").glob("*")
    }
    tables = [Path(f"/proc/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for it in tables if it.exists() for line in it.read_text().splitlines()]
    return {row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links}


def test_node_that_is_not_enrolled_gets_nothing(source, tmp_path):
    bundle = source.sign()
    source.publish()
    with Hospital("Stranger", tmp_path, source) as stranger:
        stranger.pin(source, bundle)
        stranger.start()
        wait_until(lambda: "Not enrolled" in stranger.said(), "it is told")
        wait_until(lambda: source.status().stranger_seen, "the source notes it")
        assert list_models(stranger.home) == []

        source.enrol(stranger)
        source.await_receipt(stranger, "verified", "finished")
        assert listening(stranger.process.pid) == set()

        source.remove(stranger)
        wait_until(lambda: stranger.said().count("Not enrolled") == 2, "it is shut out")
        later = source.sign()
        source.publish()
        assert stranger.fault().startswith("Not enrolled")
        assert later.identity not in {it.listing.identity for it in list_models(stranger.home)}


def test_hospital_that_was_removed_can_be_enrolled_again(source, hospital):
    bundle, b = source.sign(), hospital()
    b.pin(source, bundle)
    source.remove(b)
    wait_until(lambda: (b.fault() or "").startswith("Not enrolled"), "it is shut out")
    source.enrol(b)
    wait_until(lambda: source.process.poll() is not None or b.fault() is None, "it is let in")
    assert source.process.poll() is None, source.site.log("serve").read_text()
    source.publish()
    b.start()
    source.await_receipt(b, "verified", "finished")


def test_node_that_keeps_stopping_is_a_problem(source, hospital):
    source.sign()
    source.publish()
    b = hospital()
    (b.home.folder("service") / "sent.jsonl").symlink_to("absent/sent.jsonl")
    b.start()
    wait_until(lambda: "keeps stopping" in b.said(), "it says so", seconds=90)
    assert "node.log says why" in b.site.status()["faults"][0]


def test_key_registered_through_the_control_api_is_thrown_out(source, tmp_path):
    stranger = Hospital("Stranger", tmp_path, source)
    link = Link(source.service.state)
    key = (tmp_path / "node.pub").read_text()
    link.register(key)
    wait_until(lambda: key not in {node.key for node in link.nodes()}, "it is unregistered")
    assert stranger.fault().startswith("Not enrolled")


def test_altered_unpinned_and_outdated_bundles_are_refused(source, hospital, tmp_path):
    older = tmp_path / "older.pt"
    older.write_bytes(source.sign().content)
    bundle = source.sign()
    source.publish()
    b = hospital().start()
    source.await_receipt(b, "refused-unpinned")
    assert list_models(b.home) == []
    assert "trust add" in b.site.status()["faults"][0]
    assert "has not pinned" in source.view_of(b).fault

    b.pin(source, bundle)
    source.await_receipt(b, "verified", "finished")
    source.publish(older)
    source.await_receipt(b, "refused-outdated")

    b.close()
    newest = source.sign()
    on_offer = source.service.bundle_file(source.publish())
    content = bytearray(on_offer.read_bytes())
    content[len(content) // 2] ^= 1
    wait_until(lambda: not source.view_of(b).online, "it is offline")
    on_offer.write_bytes(content)
    b.start()
    source.await_receipt(b, "refused-altered")
    assert source.view_of(b).holds == bundle.identity
    assert newest.identity not in {it.listing.identity for it in list_models(b.home)}

    source.publish()
    source.await_receipt(b, "verified", "finished")
    assert source.view_of(b).holds == newest.identity


def test_control_api_is_closed_from_outside(source):
    link_port = Link(source.service.state).port
    assert listening(source.process.pid) == {
        f"0100007F:{it:04X}" for it in (source.port, link_port)
    }

    def post(port, authority, path, body=b""):
        trust = ssl.create_default_context(cadata=authority)
        with httpx.Client(verify=trust, trust_env=False) as client:
            return client.post(
                f"https://127.0.0.1:{port}",
                content=body,
                headers={"content-type": "application/protobuf"},
                extensions={"target": path.encode()},
            ).status_code

    inside = link_port, (source.service.state / "link-authority.pem").read_text()
    outside = source.port, source.service.setup().invitation.authority
    assert post(*inside, "/v1/control/list-nodes") == 200
    assert post(*outside, "/v1/fleet/pull-messages") == 401
    assert post(*outside, "/v1/fleet/push-object", bytes(20_000)) == 413
    for path in (
        "/v1/control/list-nodes",
        "/v1/control/start-run",
        "/v1/runtime/acquire-task",
        "/v1/fleet/../control/list-nodes",
        "/v1/fleet/%2e%2e/control/list-nodes",
        "/v1/fleet/..%2fcontrol%2flist-nodes",
        "/docs",
    ):
        assert post(*outside, path) == 404, path


def test_second_serve_is_refused(source):
    second = run("source-site", "serve", env=source.site.environment)
    assert second.returncode == 1
    assert "already running" in second.stderr


def test_server_with_another_certificate_is_refused(source, hospital, tmp_path):
    other = Source(tmp_path / "other")
    other.certify("127.0.0.1", source.port)
    b = hospital()
    b.accept(other)
    assert b.fault().startswith("Wrong certificate")
    b.start()
    wait_until(lambda: "Wrong certificate" in b.said(), "it says so")
    assert b.sent() == []


def test_expired_certificate_is_named_at_both_ends_and_renewed_without_a_restart(
    source, hospital, monkeypatch
):
    b = hospital()
    with monkeypatch.context() as patched:
        patched.setattr(administration, "CERTIFICATE_LIFETIME", timedelta(hours=-1))
        source.certify()
    wait_until(lambda: (b.fault() or "").startswith("Expired certificate"), "the target says so")
    assert source.status().faults[0].startswith("Expired certificate")
    source.certify()
    wait_until(lambda: b.fault() is None, "the new one is served")


@pytest.mark.parametrize(("minutes", "word"), [(2, "ahead of"), (-30, "behind")])
def test_wrong_clock_is_named_at_both_ends(source, hospital, monkeypatch, minutes, word):
    b = hospital()
    skew = timedelta(minutes=minutes)
    monkeypatch.setattr(node_auth_http_interceptor, "now", lambda: now() + skew)
    for fault in (b.fault, lambda: source.view_of(b).fault):
        said = wait_until(lambda fault=fault: "clock" in (fault() or "") and fault(), "it is named")
        assert said.startswith("Wrong clock")
        assert word in said


def test_blocking_proxy_is_named(source, hospital, proxy, tmp_path):
    b = hospital(proxy=proxy.url)
    assert b.fault() is None

    proxy.refusal = "403 Forbidden"
    assert b.fault().startswith("Blocking proxy: it refuses")

    proxy.refusal, proxy.login = None, "radiology:secret"
    assert "user name and a password" in b.fault()
    route = proxy.url.replace("//", "//radiology:secret@")
    b.accept(source, proxy=route)
    assert b.fault() is None

    authority = proxy.inspect(tmp_path, source.service.setup().invitation.authority)
    assert "--proxy-ca" in b.fault()
    b.accept(source, proxy=route, proxy_ca=authority)
    assert b.fault() is None

    elsewhere = f"Location: https://127.0.0.1:{source.port}/elsewhere\r\n"
    for status, header in (("200 OK", ""), ("403 Forbidden", ""), ("307 Moved", elsewhere)):
        proxy.page = f"HTTP/1.1 {status}\r\n{header}Content-Length: 7\r\n\r\nBlocked".encode()
        assert b.fault().startswith("Blocking proxy: something answered")
    size = 3 * PIECE_BYTES
    proxy.page = b"HTTP/1.1 503 Busy\r\nContent-Length: %d\r\n\r\n%s" % (size, bytes(size))
    assert b.fault().startswith("Blocking proxy: something answered")
    assert not any(b"/elsewhere" in upload for upload in proxy.uploads)


def test_proxy_is_taken_from_the_environment(hospital, proxy):
    b = hospital()
    proxy.refusal = "403 Forbidden"
    environment = b.site.environment | {"https_proxy": proxy.url, "no_proxy": ""}
    status = run("target-site", "status", env=environment)
    assert status.returncode == 1
    assert "Problem: Blocking proxy" in status.stdout
