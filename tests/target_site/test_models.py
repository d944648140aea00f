import json
import shlex
from pathlib import Path

import pytest

from shared.bundle import store
from shared.bundle.faults import BadBundle, UnknownSigner, Untrusted
from shared.errors import Refusal
from shared.keys import keyring, private
from shared.storage import ledger
from shared.storage.home import Home
from target_site import models
from tests.bundles import write_adapted, write_bundle, write_pinned_bundle


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Home.of("target")


@pytest.fixture
def release(home):
    """Export the source's next release as N.pt, under a key that the target has pinned."""

    def export(number, source=None, **fields):
        source = source or Home.of("source")
        return write_pinned_bundle(source, home, Path(f"{number}.pt"), number, **fields)

    return export


def events(home, name):
    return [entry.facts for entry in ledger.entries(home) if entry.event == name]


def follow(cli, refusal, *more):
    """Run the command that a refusal prints."""
    (line,) = (it for it in str(refusal.value).splitlines() if it.startswith("  target-site"))
    assert cli(*shlex.split(line), *more).returncode == 0


def test_an_unpinned_signer_is_refused_with_a_line_that_pins_it(cli, home):
    bundle = write_bundle(Home.of("source"), Path("from A.pt"))
    with pytest.raises(UnknownSigner) as refusal:
        models.receive(home, Path("from A.pt"))
    assert not models.list_models(home)
    follow(cli, refusal, "--fingerprint", bundle.signer)
    assert models.receive(home, Path("from A.pt")).identity == bundle.identity


def test_a_received_bundle_is_kept_and_logged_once_but_not_approved(home, release):
    bundle = release(1)
    for _ in range(2):
        models.receive(home, Path("1.pt"))
    Path("1.pt").unlink()
    assert models.load_model(home, Path(bundle.short_identity)).content == bundle.content
    assert [facts["model"] for facts in events(home, "received")] == [bundle.identity]
    with pytest.raises(Refusal, match="No model is approved"):
        models.load_model(home, None)


def test_a_kept_copy_is_verified_at_each_load_and_mended_by_the_original(home, release):
    first, second = release(1), release(2)
    models.approve(home, "1.pt")
    kept = store.kept_path(home, first.identity)
    kept.write_bytes(first.content[:-1])
    with pytest.raises(BadBundle):
        models.load_model(home, None)
    kept.write_bytes(second.content)
    with pytest.raises(Refusal, match="not the model that was kept"):
        models.load_model(home, None)
    models.receive(home, Path("1.pt"))
    assert models.load_model(home, None).identity == first.identity


def test_revoking_a_key_stops_the_models_adapted_from_its_bundles(cli, home, release):
    parent = release(1)
    write_adapted(home, models.receive(home, Path("1.pt")), Path("adapted.pt"))
    models.approve(home)
    cli("target-site", "trust", "revoke", parent.signer)
    for path in (Path("1.pt"), Path("adapted.pt"), None):
        with pytest.raises(Untrusted, match="revoked"):
            models.load_model(home, path)
    assert cli("target-site", "models", "list").stdout.count("revoked") == 2


def test_another_sites_adapted_model_is_refused_even_if_its_key_is_pinned(home, release, tmp_path):
    other = Home.of("target", tmp_path / "other")
    adapted = write_adapted(other, release(1), Path("adapted.pt"))
    store.export_key(other, Path("other.pub"))
    keyring.pin(home, Path("other.pub"), adapted.signer)
    with pytest.raises(Untrusted, match="for that site only"):
        models.load_model(home, Path("adapted.pt"))
    assert not store.kept_path(home, adapted.identity).exists()


def test_an_older_release_is_refused_until_a_logged_override(cli, home, release):
    old, new = release(1), release(2)
    models.receive(home, Path("2.pt"))
    with pytest.raises(models.OlderBundle, match=r"release 1 .* older than release 2") as refusal:
        models.receive(home, Path("1.pt"))
    follow(cli, refusal, "--reason", "comparison")

    assert models.receive(home, Path("1.pt")).identity == old.identity
    assert events(home, "overrode") == [
        {"check": "rollback", "model": old.identity, "newer": new.identity, "reason": "comparison"}
    ]
    release(3)
    models.receive(home, Path("3.pt"))
    with pytest.raises(models.OlderBundle):
        models.receive(home, Path("1.pt"))


def test_scoring_with_an_older_release_is_never_silent(home, release, capsys):
    release(1), release(2)
    write_adapted(home, models.receive(home, Path("1.pt")), Path("adapted.pt"))
    models.load_model(home, Path("2.pt"))
    assert not capsys.readouterr().err
    models.load_model(home, Path("adapted.pt"))
    assert "older than release 2" in capsys.readouterr().err


def test_other_signers_and_other_modalities_are_series_of_their_own(home, release, tmp_path):
    release(1), release(2, modality="xray"), release(3, Home.of("source", tmp_path / "other"))
    sequences = [models.receive(home, Path(f"{n}.pt")).manifest.sequence for n in (2, 1)]
    release(4)
    sequences += [models.receive(home, Path(f"{n}.pt")).manifest.sequence for n in (4, 3)]
    assert sequences == [2, 1, 3, 1]


def test_a_release_from_before_a_key_rotation_is_still_older(home, release):
    release(1)
    private.rotate(Home.of("source"))
    release(2)
    models.receive(home, Path("2.pt"))
    with pytest.raises(models.OlderBundle):
        models.receive(home, Path("1.pt"))


def test_a_revoked_keys_releases_supersede_nothing(home, release):
    first = release(1)
    private.rotate(Home.of("source"))
    stolen = release(2)
    models.receive(home, Path("2.pt"))
    keyring.revoke(home, stolen.signer)
    assert models.receive(home, Path("1.pt")).identity == first.identity


def test_restore_walks_back_through_the_approved_models(cli, home, release):
    bundles = [release(number) for number in (1, 2, 3)]
    for name in ("1.pt", "2.pt", "3.pt", "3.pt"):
        assert cli("target-site", "models", "approve", name).returncode == 0
    for expected in (bundles[1], bundles[0]):
        assert cli("target-site", "models", "restore").returncode == 0
        assert models.load_model(home, None).identity == expected.identity
    assert "No earlier model" in cli("target-site", "models", "restore").stderr
    listed = json.loads(cli("target-site", "models", "list", "--json").stdout)
    assert [row["approved"] for row in listed] == [True, False, False]
    assert len(events(home, "restored")) == 2


def test_a_later_adaptation_of_an_older_release_takes_restore_not_approve(cli, home, release):
    release(1), release(2)
    old, new = (models.receive(home, Path(name)) for name in ("1.pt", "2.pt"))
    write_adapted(home, new, None)
    models.approve(home)
    late = write_adapted(home, old, None)
    with pytest.raises(models.OlderBundle) as refusal:
        models.approve(home)
    follow(cli, refusal)
    assert models.load_model(home, None).identity == late.identity


def test_publishing_over_an_earlier_model_keeps_both_private(home, release):
    parent, out = release(1), Path("adapted.pt")
    first, second = (write_adapted(home, parent, out, seed) for seed in (1, 2))
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == (second.content, 0o600)
    assert models.stored(home, first.identity).content == first.content
    assert [facts["parent"] for facts in events(home, "adapted")] == [parent.identity] * 2
