"""The files in deploy/, checked by the programs that read them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.service.deployment import Source
from tests.support import require

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def tool(name):
    require(found := shutil.which(name), f"{name} is not installed")
    return found


def test_nginx_accepts_its_configuration(nginx, tmp_path):
    service = Source(tmp_path).service
    (service.state / "link-authority.pem").write_text(service.setup().invitation.authority)
    # Even a test binds the port, so it gets a socket file in place of every interface.
    text = (DEPLOY / "nginx.conf").read_text().replace("0.0.0.0:8443", "unix:test.sock")
    (service.state / "nginx.conf").write_text(text)
    command = [nginx, "-t", "-p", f"{service.state}/", "-c", "nginx.conf", "-e", "stderr"]
    checked = subprocess.run(command, capture_output=True, text=True, cwd=service.state)
    assert "test is successful" in checked.stderr


@pytest.mark.parametrize("name", ["cp3net-serve.service", "cp3net-join.service"])
def test_systemd_finds_no_fault_in_a_unit(tmp_path, name):
    text = (DEPLOY / "systemd" / name).read_text()
    (tmp_path / name).write_text(text.replace("/opt/cp3net/bin", str(Path(sys.executable).parent)))
    command = [tool("systemd-analyze"), "verify", "--man=no", tmp_path / name]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0
    assert name not in checked.stderr
    assert re.search("^User=cp3net-", text, re.M)


def composed(*sites):
    files = [part for site in sites for part in ("-f", DEPLOY / f"compose.{site}.yaml")]
    command = [tool("docker-compose"), "--profile", "commands", *files, "config"]
    printed = subprocess.check_output(command, env=os.environ | {"SCANS": "/srv/scans"})
    return yaml.safe_load(printed)["services"]


def test_source_container_that_serves_has_neither_scans_nor_key():
    services = composed("source", "gpu")
    mounts = {name: json.dumps(service["volumes"]) for name, service in services.items()}
    for private in ("/srv/scans", "/var/lib/cp3net-source"):
        assert private in mounts["site"]
        assert private not in mounts["serve"]
    assert "ports" not in services["site"]
    assert len(services["serve"]["ports"]) == 1


def test_target_container_opens_no_port_and_can_have_the_gpu():
    (site,) = composed("target", "gpu").values()
    assert "ports" not in site
    assert site["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


@pytest.mark.parametrize("site", ["source", "target"])
def test_image_does_not_run_as_root(site):
    stages = (DEPLOY / "Dockerfile").read_text().split("\nFROM ")
    (stage,) = [it for it in stages if it.startswith(f"base AS {site}\n")]
    assert int(re.findall(r"^USER (\d+)$", stage, re.M)[-1]) > 0


def test_systemd_makes_the_sources_two_accounts(tmp_path):
    (tmp_path / "etc").mkdir()
    command = [tool("systemd-sysusers"), f"--root={tmp_path}", "-"]
    subprocess.run(command, input=(DEPLOY / "systemd" / "source.sysusers").read_bytes(), check=True)
    users = re.findall("^[^:]+", (tmp_path / "etc" / "passwd").read_text(), re.M)
    assert sorted(users) == ["cp3net-serve", "cp3net-source"]
