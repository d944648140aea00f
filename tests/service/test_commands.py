"""Setting the service up, with no server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.verification import PolicyBuilder, Store

from shared.service.processes import free_port
from shared.storage.home import Home
from source_site.service import serving
from source_site.service.certificates import new_authority
from source_site.service.folder import ServiceFolder
from target_site.service.membership import read_membership
from tests.bundles import write_bundle
from tests.support import run


@pytest.fixture
def invited(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("source-site", "certify", "--host", "Models.Hospital-A.example.").returncode == 0
    assert cli("target-site", "enrol", "invitation.json").returncode == 0


def test_certificate_passes_the_web_profile_and_renewal_keeps_the_invitation(cli, invited):
    before, pem = Path("invitation.json").read_text(), ServiceFolder.open().certificate_file
    first = x509.load_pem_x509_certificate(pem.read_bytes())
    assert cli("source-site", "certify").returncode == 0
    renewed = x509.load_pem_x509_certificate(pem.read_bytes())
    assert renewed != first
    assert Path("invitation.json").read_text() == before
    authority = x509.load_pem_x509_certificate(json.loads(before)["authority"].encode())
    policy = PolicyBuilder().store(Store([authority]))
    verifier = policy.build_server_verifier(x509.DNSName("models.hospital-a.example"))
    assert verifier.verify(renewed, []) == [renewed, authority]


def test_service_folder_holds_no_secret_of_the_site(cli, invited):
    write_bundle(Home.of("source"), Path("bundle.pt"))
    assert cli("source-site", "publish").returncode == 0
    folder = ServiceFolder.open()
    files = [it for it in folder.root.rglob("*") if it.is_file()]
    assert [it.name for it in files if b"PRIVATE KEY" in it.read_bytes()] == ["server.pem"]
    assert folder.certificate_file.read_text().count("BEGIN PRIVATE KEY") == 1
    assert folder.root.stat().st_mode & 0o077 == 0
    assert not folder.root.is_relative_to(Home.of("source").root)


@pytest.mark.parametrize("host", ["https://a.example", "a.example:8443", "a.example; deny all"])
def test_host_that_is_more_than_a_name_is_wrong_usage(cli, invited, host):
    refused = cli("source-site", "certify", "--host", host)
    assert refused.returncode == 2
    assert "--port" in refused.stderr


def test_hospitals_are_enrolled_once_and_removed_by_name(cli, invited):
    for _ in range(2):
        assert cli("source-site", "hospitals", "enrol", "São José", "node.pub").returncode == 0
    again = cli("source-site", "hospitals", "enrol", "Other", "node.pub")
    assert "São José is already enrolled under this key" in again.stderr
    assert "São José" in cli("source-site", "status").stdout
    assert cli("source-site", "hospitals", "remove", "são josé").returncode == 0
    assert json.loads(cli("source-site", "status", "--json").stdout)["hospitals"] == []
    assert "No hospital is enrolled as B" in cli("source-site", "hospitals", "remove", "B").stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("source-site hospitals enrol B bundle.pub", "not a node's public key"),
        ("source-site hospitals enrol B node.pub --fingerprint 00", "has the fingerprint"),
        ("source-site publish foreign.pt", "not signed by this site"),
        ("source-site publish node.pub", "is not published"),
        ("target-site enrol node.pub", "is not an invitation"),
        ("target-site enrol invitation.json --fingerprint 00", "has the fingerprint"),
        ("target-site enrol invitation.json --proxy-ca node.pub", "holds no certificate"),
        ("target-site join --data absent", "There is no folder"),
    ],
)
def test_wrong_file_is_refused_with_its_cause(cli, invited, tmp_path, command, message):
    write_bundle(Home.of("source"), Path("bundle.pt"))
    write_bundle(Home.of("source", tmp_path / "other"), Path("foreign.pt"))
    refused = cli(*command.split())
    assert refused.returncode == 1
    assert message in refused.stderr


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("source-site serve", "source-site certify"),
        ("source-site publish", "source-site export"),
        ("target-site join", "target-site enrol"),
        ("target-site status", "target-site enrol"),
    ],
)
def test_step_taken_too_early_names_the_one_before(cli, command, way_out):
    assert way_out in cli(*command.split()).stderr


def test_files_as_windows_saves_them_are_taken_up_under_the_same_key(cli, invited):
    key, authority = Path("node.pub").read_text(), new_authority()
    text = Path("invitation.json").read_text()
    Path("invitation.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    Path("proxy.cer").write_bytes(authority.certificate.public_bytes(Encoding.DER))
    options = ("--proxy", "proxy.example:3128", "--proxy-ca", "proxy.cer")
    assert cli("target-site", "enrol", "invitation.json", *options).returncode == 0
    membership = read_membership(Home.of("target"))
    assert membership.proxy == "http://proxy.example:3128"
    assert membership.proxy_authority == authority.public_pem
    assert Path("node.pub").read_text() == key


def test_proxy_password_may_hold_any_mark(cli, invited):
    proxy = "http://RAD\\jo:p#s/s@w ?rd@proxy.example:3128"
    assert cli("target-site", "enrol", "invitation.json", "--proxy", proxy).returncode == 0
    understood = httpx.Proxy(read_membership(Home.of("target")).proxy)
    assert understood.auth == ("RAD\\jo", "p#s/s@w ?rd")
    assert understood.url == "http://proxy.example:3128"


@pytest.mark.parametrize("address", ["socks4://127.0.0.1:{}", "http://jo:s3cret#@127.0.0.1:{}"])
def test_unusable_proxy_variable_is_named_unseen(cli, invited, monkeypatch, address):
    cli("source-site", "certify", "--host", "127.0.0.1", "--port", str(free_port()))
    cli("target-site", "enrol", "invitation.json")
    monkeypatch.setenv("https_proxy", address.format(free_port()))
    monkeypatch.setenv("no_proxy", "")
    refused = cli("target-site", "status")
    assert "HTTPS_PROXY" in refused.stderr
    assert "s3cret" not in refused.stderr


def test_serve_that_could_read_the_key_refuses_the_network(cli, invited, nginx, monkeypatch):
    def must_not_get_here(*_):
        pytest.fail("it went on to serve")

    monkeypatch.setattr(serving, "confine", lambda *_: None)
    monkeypatch.setattr(serving, "certificate_fault", must_not_get_here)
    refused = cli("source-site", "serve")
    assert refused.returncode == 1
    assert f"able to read {Home.of('source').root}" in refused.stderr


def test_serve_cannot_read_the_sites_home_even_through_a_link(invited, nginx):
    probe = "import ctypes; assert ctypes.CDLL(None).syscall(444, None, 0, 1) > 0"
    landlock = sys.platform == "linux" and subprocess.call([sys.executable, "-c", probe]) == 0
    if not landlock:
        pytest.skip("this kernel has no Landlock")
    certificate = ServiceFolder.open().certificate_file
    certificate.symlink_to(certificate.rename(Home.of("source").root / "moved.pem"))
    assert "certified until" in run("source-site", "status").stdout
    refused = run("source-site", "serve", "--listen", "127.0.0.1", timeout=120)
    assert "server.pem: Permission denied" in refused.stderr


@pytest.mark.parametrize("module", ["source_site.service.link", "target_site.service.node"])
def test_flower_does_not_call_home_even_if_the_environment_says_so(module):
    code = f"import {module}, flwr.supercore.telemetry as t; print(t.FLWR_TELEMETRY_ENABLED)"
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0\n"
