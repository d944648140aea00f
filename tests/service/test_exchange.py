"""The whole exchange with a trained model: what happens at B, and what A gets to see."""

import base64
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.proto.message_pb2 import PushObjectRequest

from shared.bundle.store import kept_path
from shared.demo.phantoms import write_slices
from shared.keys.keyring import pin
from shared.keys.public import PublicKey
from shared.service.envelope import read_receipt
from shared.service.protocol import Receipt
from shared.storage import ledger
from source_site.service.link import APP_WITHOUT_CODE, Link
from target_site.models import list_models
from tests.service.deployment import descendants, wait_until
from tests.support import run

pytestmark = pytest.mark.server

MARKER = "Zebulon-Quartermaine"


@pytest.fixture(scope="module")
def trained(source):
    write_slices(source.folder / "data", images=40, seed=1)
    source.site.run("train", "--backbone", "tiny", "--modality", "ct")
    source.site.run("export")
    return source.folder / "bundle.pt"


@pytest.fixture
def ready(source, trained, hospital):
    """Make a hospital that has pinned the source's key, with scans unless told otherwise."""

    def make(name="B", scans=True, **route):
        made = hospital(name, **route)
        key = trained.with_suffix(".pub")
        pin(made.home, key, PublicKey.read(key).fingerprint)
        if scans:
            write_slices(made.data / MARKER, scanner="b", images=30, seed=2)
        return made

    return make


def adaptations(hospital):
    return [it.listing for it in list_models(hospital.home) if it.listing.parent]


def requests_in(uploads):
    for upload in map(bytes, uploads):
        while upload:
            head, _, rest = upload.partition(b"\r\n\r\n")
            length = int(re.search(rb"content-length: (\d+)", head, re.I)[1])
            yield head.split()[1].decode().removeprefix("/v1/fleet/"), rest[:length]
            upload = rest[length:]


def test_only_receipts_reach_the_source_and_they_hide_the_outcome(
    source, trained, ready, proxy, tmp_path
):
    authority = proxy.inspect(tmp_path, source.service.setup().invitation.authority)
    b = ready("B", proxy=proxy.url, proxy_ca=authority)
    c = ready("C", scans=False, proxy=proxy.url, proxy_ca=authority)
    (c.home.root / "settings.toml").write_text(f'data = "{c.data / MARKER}"')
    (c.data / MARKER).mkdir()
    offer = source.publish(trained)
    for each in (b, c):
        each.start()
    for each in (b, c):
        source.await_receipt(each, "finished")

    # B has a model that waits for approval. C has an error whose text holds the marker.
    assert kept_path(b.home, offer.identity).read_bytes() == trained.read_bytes()
    assert [it.parent for it in adaptations(b)] == [offer.identity]
    predict = run("target-site", "predict", env=b.site.environment, cwd=b.folder)
    assert "No model is approved" in predict.stderr
    assert adaptations(c) == []
    (problem,) = c.site.status()["faults"]
    assert MARKER in problem
    assert source.view_of(c).fault is None

    for each in (b, c):
        each.close()
    seen_by_source = [bytes(upload) for upload in proxy.uploads]
    seen_by_source += [it.read_bytes() for it in source.folder.rglob("*") if it.is_file()]
    for secret in (MARKER, "holds no scans", str(tmp_path), adaptations(b)[0].identity):
        assert not any(secret.encode() in content for content in seen_by_source)

    wire = list(requests_in(proxy.uploads))
    assert {call for call, _ in wire} - {"deactivate-node"} == {
        *("activate-node", "send-node-heartbeat", "pull-messages", "pull-object"),
        *("confirm-message-received", "push-messages", "push-object"),
    }
    pushed = [
        PushObjectRequest.FromString(body).object_content
        for call, body in wire
        if call == "push-object"
    ]
    lines = b.sent() + c.sent()
    assert pushed
    assert set(pushed) <= {base64.b64decode(part) for line in lines for part in line["objects"]}
    headings = [PushMessagesRequest.FromString(it) for call, it in wire if call == "push-messages"]
    assert len(headings) == len(lines)
    assert all(list(heading.clientapp_runtime_list) == [0] for heading in headings)
    for line in lines:
        assert line["receipt"].keys() == {"identity", "status"}
        assert line["receipt"]["identity"] == offer.identity


def test_code_sent_by_the_server_is_not_run(source, ready, tmp_path):
    evidence = tmp_path / "evidence"
    code = f"open({str(evidence)!r}, 'w').close()\n"
    subprocess.run([sys.executable, "-c", code], check=True)
    evidence.unlink()

    b = ready(scans=False).start()
    link = Link(source.service.state)
    node = wait_until(lambda: next((it for it in link.nodes() if it.session), None), "it connects")
    grid, _ = link.start_run(APP_WITHOUT_CODE | {"installed.py": code.encode()})
    content = RecordDict({"parcel": ConfigRecord({"offer": code})})
    (reply,) = grid.send_and_receive([Message(content, node.id, "query")], timeout=120)
    grid.close()

    assert read_receipt(reply) == Receipt(identity=None, status="failed")
    assert not evidence.exists()
    assert not any(code.encode() in it.read_bytes() for it in b.folder.rglob("*") if it.is_file())


def test_adaptation_is_done_once_though_either_side_is_killed_during_it(source, trained, ready):
    b = ready()
    offer = source.publish(trained)
    log = b.home.root / "service" / "adapt.log"

    def catch_adapting():
        """Hold the real `adapt` still, once it has begun to report."""
        log.unlink(missing_ok=True)
        b.start()
        wait_until(lambda: log.exists() and log.stat().st_size, "adapt is under way", pause=0.01)
        pid, *_ = [
            pid
            for pid in descendants(b.process.pid)
            if b"\0adapt\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
        os.kill(pid, signal.SIGSTOP)
        assert adaptations(b) == []
        return pid

    # As in a power cut, both die at once.
    adapting = catch_adapting()
    os.kill(b.process.pid, signal.SIGSTOP)
    os.kill(adapting, signal.SIGKILL)
    b.kill()

    adapting = catch_adapting()
    try:
        source.kill()
    finally:
        os.kill(adapting, signal.SIGCONT)
    wait_until(lambda: adaptations(b), "it adapts while the source is down")
    source.start()
    source.await_receipt(b, "finished")

    b.kill()
    receipts = len(b.sent())
    source.publish(trained)
    b.start()
    wait_until(lambda: len(b.sent()) > receipts, "it is asked again")
    assert b.sent()[-1]["receipt"] == {"identity": offer.identity, "status": "finished"}
    events = [entry.event for entry in ledger.entries(b.home)]
    assert (events.count("received"), events.count("adapted")) == (1, 1)
