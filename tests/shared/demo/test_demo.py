import os
import re
import shutil
from pathlib import Path

import pytest

from shared.bundle.signed import verify_bundle
from shared.keys.public import PublicKey
from tests.support import require, run


def test_missing_nginx_is_met_with_how_to_install_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    refused = cli("two-site-demo", "--federated", "--out", tmp_path)
    assert refused.returncode == 1
    assert "apt install nginx" in refused.stderr


def test_folder_that_no_demo_made_is_left_alone(cli, tmp_path):
    (tmp_path / "hospital-b").mkdir()
    (tmp_path / "hospital-b" / "scan.dcm").write_text("kept")
    refused = cli("two-site-demo", "--out", tmp_path)
    assert refused.returncode == 1
    assert "no demo made it" in refused.stderr
    assert [it.name for it in tmp_path.rglob("*")] == ["hospital-b", "scan.dcm"]


@pytest.mark.server
def test_federated_demo_replaces_an_earlier_one_and_leaves_three_bundles(tmp_path):
    require(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx is missing")
    a, b = tmp_path / "hospital-a", tmp_path / "hospital-b"
    (b / "site").mkdir(parents=True)
    (b / ".two-site-demo").touch()
    (b / "site" / "settings.toml").write_text("left by an earlier demo")

    done = run("two-site-demo", "--federated", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout
    before, after = re.findall(r"(?:Before|After) adapting +([\d.]+)%", done.stdout)
    assert float(after) > float(before)

    sent = verify_bundle((a / "bundle.pt").read_bytes(), [PublicKey.read(a / "bundle.pub")])
    assert (b / "bundle.pt").read_bytes() == sent.content
    assert sent.identity.encode() in (b / "adapted.pt").read_bytes()
    assert not (b / "data" / "labels.csv").exists()
    for variable in ("SOURCE_SITE_HOME", "TARGET_SITE_HOME"):
        assert not Path(os.environ[variable]).exists()
