import io
import json
import re
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from shared.bundle.faults import Untrusted
from shared.bundle.trust import open_trusted
from shared.errors import Refusal
from shared.keys import private
from shared.keys.keyring import known_keys
from shared.storage import ledger
from shared.storage.home import Home
from tests.bundles import write_bundle


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def source():
    return Home.of("source")


@pytest.fixture
def signer(source):
    return write_bundle(source, Path("bundle.pt")).signer


@pytest.fixture
def typed(monkeypatch):
    return lambda text: monkeypatch.setattr(sys, "stdin", io.StringIO(text))


def states(cli, *command):
    return {
        it["fingerprint"]: it["state"] for it in json.loads(cli(*command, "list", "--json").stdout)
    }


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        lambda digits: bytes.fromhex(digits).hex(":"),
        lambda digits: f" SHA256: {bytes.fromhex(digits).hex(' ', 2)}\n",
    ],
)
def test_a_key_is_pinned_by_its_fingerprint_however_that_is_spelt(cli, signer, spell):
    result = cli("target-site", "trust", "add", "bundle.pub", "--fingerprint", spell(signer))
    assert result.returncode == 0
    assert states(cli, "target-site", "trust") == {signer: "pinned"}


@pytest.mark.parametrize(
    ("spoil", "code"),
    [(lambda it: it[::-1], 1), (lambda it: it[:16], 2), (lambda _: "", 2), (lambda _: "HEX", 2)],
)
def test_a_wrong_or_partial_fingerprint_pins_nothing(cli, signer, spoil, code):
    result = cli("target-site", "trust", "add", "bundle.pub", "--fingerprint", spoil(signer))
    assert result.returncode == code
    assert not known_keys(Home.of("target"))


@pytest.mark.parametrize(("answer", "pinned"), [("Y\n", 1), ("n\n", 0), ("\n", 0), ("", 0)])
def test_without_a_fingerprint_only_a_yes_pins(cli, signer, typed, answer, pinned):
    typed(answer)
    result = cli("target-site", "trust", "add", "bundle.pub")
    assert signer in result.stderr
    assert (result.returncode, len(known_keys(Home.of("target")))) == (1 - pinned, pinned)


def test_a_key_saved_from_a_windows_mail_is_the_same_key(cli, signer):
    text = "Here is our key:\n\n" + Path("bundle.pub").read_text() + "\nRegards\n"
    Path("mail.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cli("target-site", "trust", "add", "mail.txt", "--fingerprint", signer).returncode == 0


@pytest.mark.parametrize(
    "key", [ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1())]
)
def test_another_kind_of_key_is_refused(cli, key):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    Path("other.pub").write_bytes(key.public_key().public_bytes(*form))
    assert "P-256" in cli("target-site", "trust", "add", "other.pub").stderr


def test_a_revoked_key_returns_only_by_a_logged_override(cli, signer):
    add = ("target-site", "trust", "add", "bundle.pub", "--fingerprint", signer)
    assert cli("target-site", "trust", "revoke", "bundle.pub", "--reason", "stolen").returncode == 0
    assert "stolen" in cli(*add).stderr
    assert states(cli, "target-site", "trust") == {signer: "revoked"}
    assert cli(*add, "--reinstate").returncode == 0
    assert [it.event for it in ledger.entries(Home.of("target"))] == ["revoked", "overrode"]


@pytest.mark.parametrize("role", ["source", "target"])
def test_rotation_keeps_old_bundles_valid_and_destroys_the_old_private_key(cli, role):
    home = Home.of(role)
    old = write_bundle(home, Path("old.pt"))
    assert cli(home.command, "keys", "rotate").returncode == 0
    new = write_bundle(home, Path("new.pt"))

    assert states(cli, home.command, "keys") == {old.signer: "retired", new.signer: "signing"}
    assert (old.manifest.sequence, new.manifest.sequence) == (1, 2)
    assert open_trusted(home, Path("old.pt")).identity == old.identity
    cli(home.command, "keys", "export", old.signer[:8], "--out", "retired.pub")
    assert cli("bundle-audit", "old.pt", "--key", "retired.pub").returncode == 0
    files = [*home.root.glob("keys/*.pem")]
    assert [(it.stem, it.stat().st_mode & 0o777) for it in files] == [(new.signer, 0o600)]


def test_a_site_that_revokes_its_own_key_signs_with_a_new_one(cli, source, signer):
    assert cli("source-site", "keys", "revoke", signer[:4]).returncode == 1
    assert f"trust revoke {signer}" in cli("source-site", "keys", "revoke", signer[:8]).stdout
    assert write_bundle(source, Path("new.pt")).signer != signer
    with pytest.raises(Untrusted, match="revoked"):
        open_trusted(source, Path("bundle.pt"))


def test_a_protected_key_signs_only_with_its_passphrase(cli, source, signer, typed, monkeypatch):
    typed("correct hors\u00e9\n")
    assert cli("source-site", "keys", "protect").returncode == 0
    with pytest.raises(TypeError, match="encrypted"):
        serialization.load_pem_private_key((source.root / f"keys/{signer}.pem").read_bytes(), None)
    with pytest.raises(Refusal, match="Set SOURCE_SITE_PASSPHRASE"):
        private.signing_key(source)

    monkeypatch.setenv("SOURCE_SITE_PASSPHRASE", "wrong")
    assert "passphrase does not open" in cli("source-site", "keys", "rotate").stderr
    monkeypatch.setenv("SOURCE_SITE_PASSPHRASE", "correct horse\u0301")
    assert cli("source-site", "keys", "protect", "--remove").returncode == 0
    monkeypatch.delenv("SOURCE_SITE_PASSPHRASE")
    assert write_bundle(source, Path("again.pt")).signer == signer


def test_a_long_job_is_asked_for_the_passphrase_only_at_its_start(source, monkeypatch):
    key, answers = private.protect(source, "correct horse"), ["correct horse"]
    monkeypatch.setattr("shared.keys.passphrases.ask", lambda _: answers.pop())
    private.signing_key(source)
    assert write_bundle(source, Path("bundle.pt")).signer == key.fingerprint


def test_the_way_out_of_a_lost_passphrase_keeps_earlier_models(cli, source, signer, monkeypatch):
    private.protect(source, "forgotten")
    monkeypatch.setenv("SOURCE_SITE_PASSPHRASE", "a new one")
    advice = cli("source-site", "keys", "rotate").stderr
    Path(re.search(r"open (\S+)\. ", advice)[1]).unlink()
    assert cli(*re.search("`(.*?)`", advice)[1].split()).returncode == 0
    assert open_trusted(source, Path("bundle.pt")).signer == signer
    assert private.own_key(source).fingerprint != signer


def test_the_key_that_follows_a_protected_one_is_protected(cli, source, monkeypatch):
    monkeypatch.setenv("SOURCE_SITE_PASSPHRASE", "correct horse")
    private.own_key(source)
    new = private.rotate(source)
    assert private.is_protected(source, new)

    monkeypatch.delenv("SOURCE_SITE_PASSPHRASE")
    cli("source-site", "keys", "revoke", new.fingerprint)
    with pytest.raises(Refusal, match="needs a passphrase"):
        private.own_key(source)


def test_a_damaged_keyring_or_a_lost_key_is_never_silently_replaced(cli, source, signer):
    (source.root / f"keys/{signer}.pem").unlink()
    with pytest.raises(Refusal, match="no usable key"):
        private.signing_key(source)
    (source.root / "keys/keyring.json").write_text('{"format_version": 2}')
    assert "later cp3net" in cli("source-site", "keys", "rotate").stderr
