import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from shared.audit.findings import audit
from shared.networks.network import Network
from shared.storage import ledger
from shared.storage.home import Home
from source_site.export import export
from source_site.privacy.leakage import measure_leakage
from source_site.recipes import source_recipe
from source_site.runs import begin_run
from source_site.training import train
from source_site.training.ordinary import train_ordinarily
from source_site.training.outcome import keep_run
from tests.bundles import tiny_manifest
from tests.features import WIDTH, examples_of


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Home.of("source")


def features(patients, signal, seed=0):
    scans = torch.randn(patients, 1, 1, WIDTH, generator=torch.Generator().manual_seed(seed))
    scans[1::2] += signal
    return scans


def keep_model(home, claimed, trained_on=None, *, memorise=False, **recipe_changes):
    """Finish a run of the patients `claimed`, whose model may in truth be of others."""
    schedule = source_recipe("default", "tiny").schedule.overridden(steps=100)
    classes = 8 if memorise else 2
    if memorise:
        schedule = schedule.model_copy(update={"weight_decay": 0, "rate": 10 * schedule.rate})
        recipe_changes |= {"blur": 0, "gamma": 0}
    examples, actual = (
        examples_of(it, classes, schedule=schedule, **recipe_changes)
        for it in (claimed, claimed if trained_on is None else trained_on)
    )
    folder, manifest = (
        begin_run(home, "made-up"),
        tiny_manifest(classes=tuple("abcdefgh"[:classes])),
    )
    network = Network(manifest.network, classes)
    outcome = train_ordinarily(network, actual, manifest, 0, None, folder / "checkpoint")
    return keep_run(folder, outcome, examples, 0, [])


def events(home):
    return [entry.event for entry in ledger.entries(home) if "key" not in entry.event]


def test_an_overfitted_model_is_stopped_until_the_leak_is_allowed_in_the_open(cli, home):
    # The labels have nothing to do with the scans, so all that is learnt is who was there.
    keep_model(home, features(128, signal=0), memorise=True)
    stopped = cli("source-site", "export")
    assert stopped.returncode == 1
    assert "--epsilon" in stopped.stderr and "--allow-leak" in stopped.stderr
    assert not list(Path().iterdir()) and not list(home.root.rglob("*.pt"))

    assert cli("source-site", "export", "--allow-leak").returncode == 0
    leakage = audit(Path("bundle.pt"), Path("bundle.pub")).bundle.manifest.privacy.leakage
    assert (leakage.members, leakage.held_out, leakage.overridden) == (112, 16, True)
    assert events(home) == ["export stopped", "overrode leak", "exported"]
    assert "CLEAR LEAK" in cli("bundle-audit", "bundle.pt", "--key", "bundle.pub").stdout


def test_a_leak_is_not_lost_by_going_on_from_its_run_with_other_patients(cli, home):
    leaky = keep_model(home, features(128, signal=0), memorise=True)
    examples = examples_of(features(16, signal=0, seed=1), 8, schedule=leaky.record.recipe.schedule)
    folder, network = begin_run(home, "later"), Network(leaky.manifest.network, 8)
    outcome = train_ordinarily(network, examples, leaky.manifest, 0, leaky.tensors(), folder / "c")
    later = keep_run(folder, outcome, examples, 0, [leaky])
    assert measure_leakage(home, later).too_few_patients

    stopped = cli("source-site", "export")
    assert stopped.returncode == 1 and "started from run made-up" in stopped.stderr
    leakage = export(allow_leak=True).bundle.manifest.privacy.leakage
    assert leakage.is_clear and leakage.overridden


def test_reference_models_find_a_leak_that_the_loss_hides_and_noise_closes_it(home):
    scans = features(240, signal=0.8)
    bare = measure_leakage(home, keep_model(home, scans, blur=0))
    assert bare.attacks[0].auc.low < 0.6 < bare.attacks[1].auc.low
    blurred = keep_model(home, scans)
    assert measure_leakage(home, blurred).attacks[1].auc.low < 0.55
    assert blurred.manifest.card.held_out.accuracy > 0.95


def test_a_model_too_weak_to_bear_the_noise_forgets_instead(home):
    # Like a scan's features, these vary most along a few axes.
    scans = features(240, signal=0.05)
    axes = torch.randn(24, WIDTH, generator=torch.Generator().manual_seed(1))
    scans += features(240, signal=0, seed=2)[..., :24] @ axes / 5
    attack = measure_leakage(home, keep_model(home, scans)).attacks[1]
    assert attack.auc.low < 0.6


def test_an_exported_mean_cannot_be_solved_for_who_is_in_it(home):
    scans = features(80, signal=0.8)

    def auc(run, name):
        shares = np.linalg.lstsq(scans.view(80, WIDTH).T.numpy(), run.tensors()[name])[0]
        return roc_auc_score([not case.held_out for case in run.record.cases], shares)

    for name in ("aggregate.mean", "neck.mean"):
        assert auc(keep_model(home, scans, blur=0), name) > 0.99
        assert auc(keep_model(home, scans), name) < 0.75


def test_a_model_that_never_saw_the_members_passes(home):
    keep_model(home, features(128, signal=0), features(128, signal=0, seed=1), memorise=True)
    leakage = export(allow_leak=True).bundle.manifest.privacy.leakage
    assert [attack.name for attack in leakage.attacks] == ["loss", "reference models"]
    assert all(attack.auc.low < 0.5 < attack.auc.high for attack in leakage.attacks)
    assert not leakage.overridden and events(home) == ["exported"]


def test_the_test_needs_no_scans_gives_the_same_figures_and_runs_once(
    tmp_path, write_scans, monkeypatch
):
    data = write_scans(tmp_path / "data", 80, lesion=100, each=2)
    run = train(data, None, "xray", backbone="tiny", steps=20).run
    shutil.rmtree(data)
    shutil.rmtree(Home.of("source").folder("cache"))
    first = export(out=tmp_path / "bundle.pt")
    assert (first.leakage.members, first.leakage.held_out) == (70, 10)
    (run.folder / "leakage.json").unlink()
    assert export(out=first.path).bundle.content == first.bundle.content
    monkeypatch.setattr("source_site.privacy.attacks.attack", None)
    assert export(out=first.path).bundle.content == first.bundle.content


def test_missing_evidence_never_reads_as_a_pass(cli, home):
    (keep_model(home, features(80, signal=1)).folder / "evidence.safetensors").unlink()
    result = cli("source-site", "export", "--allow-leak")
    assert result.returncode == 1 and "Train it again" in result.stderr


def test_patients_that_an_earlier_run_trained_on_do_not_count_as_held_out(tmp_path, write_scans):
    data = write_scans(tmp_path / "data", 80, lesion=100)
    earlier = train(data, None, "xray", backbone="tiny", steps=2).run
    later = train(data, None, "xray", from_run=earlier.id, steps=2, seed=1).run
    spared = [{case.id for case in it.record.cases if case.held_out} for it in (earlier, later)]
    assert spared[1] < spared[0]


def test_a_small_site_says_that_it_has_too_few_patients_to_tell(cli, tmp_path, write_scans):
    train(write_scans(tmp_path / "data", 12, lesion=100), None, "xray", backbone="tiny", steps=2)
    done = export(out=tmp_path / "bundle.pt")
    assert done.bundle.manifest.privacy.leakage.attacks == ()
    shown = cli("bundle-audit", done.path, "--key", done.key_path).stdout
    assert "too few patients to tell" in shown
