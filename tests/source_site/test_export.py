import errno
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from shared.audit.findings import audit
from shared.demo.phantoms import write_slices
from shared.keys import private
from shared.storage import ledger
from shared.storage.home import Home
from source_site.export import export
from source_site.runs import begin_run
from source_site.training import train
from tests.bundles import members_of
from tests.support import command_line


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_slices(folder / "data", images=12, seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOURCE_SITE_HOME", str(folder / "home"))
        return folder / "home", train(folder / "data", None, "ct", backbone="tiny", steps=2).run


@pytest.fixture
def home(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0], os.environ["SOURCE_SITE_HOME"])
    return Home.of("source")


def audited():
    result = audit(Path("bundle.pt"), Path("bundle.pub"))
    assert result.passed, result.problem
    return result.bundle


def written():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_export_writes_only_the_runs_model_and_its_key(cli, home, trained):
    result, run = cli("source-site", "export"), trained[1]
    assert result.returncode == 0
    assert sorted(written()) == ["bundle.pt", "bundle.pub"]
    assert Path("bundle.pt").stat().st_mode & 0o777 == 0o600
    stored = safetensors.numpy.load(members_of(written()["bundle.pt"])["model.safetensors"])
    np.testing.assert_equal(stored, run.tensors())
    assert run.id in result.stdout and audited().signer in result.stdout
    (entry,) = (it.facts for it in ledger.entries(home) if it.event == "exported")
    assert (entry["run"], entry["model"]) == (run.id, audited().identity)


def test_statements_come_from_options_then_settings_else_are_not_stated(cli, home):
    settings = '[card]\nintended_use = "Teaching"\npopulation = "Adults"\n'
    (home.root / "settings.toml").write_text(settings)
    cli("source-site", "export", "--population", " Crianças ", "--intended-use", "")
    assert json.loads(members_of(audited().content)["manifest.json"])["card"]["statements"] == {
        "intended_use": "Teaching",
        "population": "Crianças",
        "label_definitions": "not stated",
    }


def test_all_free_text_is_shown_before_anything_is_signed(cli, home, monkeypatch):
    monkeypatch.setattr("shared.bundle.store.sign_bundle", lambda *_: 1 / 0)
    result = cli("source-site", "export", "--population", "Ward 3\nand 4")
    for text in ("covid", "normal", r"Ward 3\nand 4"):
        assert f"    | {text}\n" in result.stderr
    assert not written()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["--population", "x" * 4001], 2, "--population"),
        (["--out", "bundle.pub"], 2, "Name a file"),
        (["--out", "."], 2, "Name a file"),
        (["--run", "absent"], 1, "no run absent"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(cli, home, arguments, code, cause):
    result = cli("source-site", "export", *arguments)
    assert (result.returncode, written()) == (code, {})
    assert cause in result.stderr


def test_an_unfinished_newest_run_is_refused_but_an_earlier_one_can_be_named(cli, home, trained):
    begin_run(home, "later")
    assert "unfinished" in cli("source-site", "export").stderr
    assert not written()
    assert cli("source-site", "export", "--run", trained[1].id).returncode == 0


def test_exporting_again_gives_the_same_bytes_and_only_a_change_takes_a_new_number(home):
    first, again, changed = export(), export(), export(population="Adults")
    assert first.bundle.content == again.bundle.content
    assert [it.bundle.manifest.sequence for it in (first, again, changed)] == [1, 1, 2]


def test_every_file_that_export_replaces_is_kept_once(home):
    Path("bundle.pt").write_bytes(b"last year's checkpoint")
    Path("bundle.pub").write_bytes(b"someone's key")
    first = export().bundle.content
    export(population="Adults")
    kept = [path.read_bytes() for path in home.root.rglob("*") if path.is_file()]
    assert [kept.count(it) for it in (b"last year's checkpoint", b"someone's key", first)] == [
        1
    ] * 3


def test_a_disk_that_fills_at_any_write_loses_nothing_and_a_rerun_finishes(cli, home, monkeypatch):
    export()
    earlier, sync = written(), os.fsync
    for allowed in range(20):
        room = iter(range(allowed))

        def filling(descriptor, room=room):
            if next(room, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync(descriptor)

        monkeypatch.setattr(os, "fsync", filling)
        result = cli("source-site", "export", "--population", "Adults")
        if result.returncode == 0:
            break
        assert "disk is full" in result.stderr and written() == earlier
    assert allowed > 2 and audited().manifest.sequence == 2
    assert not ledger.verify(home).problems


@pytest.mark.parametrize("at", ["keyring.json", "last-signed.json", "head.json", "bundle.pt"])
def test_an_export_killed_part_way_can_be_run_again(home, at):
    python, option, program, *arguments = command_line("source-site", "export")
    trap = f"""import os, sys
sys.addaudithook(
    lambda event, paths: event == "os.rename" and str(paths[1]).endswith({at!r})
    and os.kill(os.getpid(), {signal.SIGKILL.value})
)
"""
    killed = subprocess.run([python, option, trap + program, *arguments], check=False)
    assert killed.returncode == -signal.SIGKILL
    export()
    assert sorted(written()) == ["bundle.pt", "bundle.pub"]
    assert audited().manifest.sequence == 1
    assert not ledger.verify(home).problems


def test_a_wrong_passphrase_does_not_count_as_an_export(cli, home, monkeypatch):
    private.protect(home, "correct horse")
    monkeypatch.setenv("SOURCE_SITE_PASSPHRASE", "wrong")
    assert "passphrase does not open" in cli("source-site", "export").stderr
    assert not written() and not any(home.folder("accounts").iterdir())
