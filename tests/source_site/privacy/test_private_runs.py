import json
import shutil

import numpy as np
import pytest
import torch
from opacus.accountants import RDPAccountant

from shared.bundle.privacy import Attack, Leakage, Rate
from shared.demo.phantoms import write_site
from shared.keys.keyring import pin
from shared.storage.home import Home
from source_site.export import export
from source_site.privacy import noise
from source_site.training import train
from source_site.training.private import curator, descent
from target_site.adaptation import adapt
from tests.bundles import members_of

TINY = ["--modality", "xray", "--backbone", "tiny"]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def few(tmp_path_factory, write_scans):
    return write_scans(tmp_path_factory.mktemp("few"), 8, lesion=100, each=2)


def private(data, epsilon=2, **options):
    return train(data, None, "xray", backbone="tiny", epsilon=epsilon, steps=2, **options).run


def recomputed(*manifests):
    """As an auditor would, from the bundles' own words."""
    accountant = RDPAccountant()
    for manifest in manifests:
        for it in manifest.privacy.guarantee.mechanisms:
            accountant.history.append((it.noise_multiplier, it.sample_rate, it.steps))
    return accountant.get_epsilon(1e-6)


def test_a_private_bundle_states_its_guarantee_alone_and_works_at_a_target(
    cli, tmp_path, write_scans
):
    data = write_scans(tmp_path / "data", 240, lesion=100)
    assert cli("source-site", "train", *TINY, "--epsilon", 8).returncode == 0
    sent = export()
    manifest = json.loads(members_of(sent.bundle.content)["manifest.json"])
    assert manifest["privacy"]["guarantee"]["epsilon"] == 8
    assert recomputed(sent.bundle.manifest) == pytest.approx(7.95, abs=0.05)
    assert sent.leakage.attacks and manifest["privacy"].get("leakage") is None
    assert manifest["card"].get("held_out") is manifest["card"].get("shortcuts") is None

    shutil.rmtree(data)
    pin(Home.of("target"), sent.key_path, sent.bundle.signer)
    adapted = adapt(sent.path, write_scans(data, 80, lesion=100, seed=1), steps=20)
    ill = [int(case.id[1:].split("-")[0]) % 2 for case in adapted.cases]
    assert adapted.findings.outcome == "adapted"
    assert np.mean(adapted.log_probabilities.argmin(axis=1) == ill) > 0.9


def test_patients_reach_a_bundle_through_the_noisy_sums_alone(tmp_path, write_scans, monkeypatch):
    """Replay one site's sums at a site with other patients: the bundle must be the same."""
    released = []

    def recorded(total, deviation):
        released.append((noise.with_noise(total, deviation), deviation))
        return released[-1][0].clone()

    def replayed(total, deviation):
        earlier, earlier_deviation = released.pop(0)
        assert deviation == earlier_deviation
        return earlier

    bundles = []
    for release, patients, each in (recorded, 100, 1), (replayed, 7, 3):
        for module in curator, descent:
            monkeypatch.setattr(module, "with_noise", release)
        private(write_scans(tmp_path / str(each), patients, lesion=90, each=each, seed=each), 8)
        for module in curator, descent:
            monkeypatch.setattr(module, "with_noise", noise.with_noise)
        bundles.append(export().bundle)
        if release is recorded:
            paid = bundles[0].manifest.privacy.guarantee.mechanisms
            assert len(released) == sum(mechanism.steps for mechanism in paid)
    assert bundles[0].manifest.fit and bundles[0].content == bundles[1].content


def test_the_same_command_and_seed_make_a_new_run_with_new_noise(few):
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append(private(few, seed=0))
    assert runs[0].id != runs[1].id
    for name in ("neck.linear.weight", "neck.scale", "head.bias"):
        assert not np.array_equal(*(run.tensors()[name] for run in runs))


def test_export_totals_what_was_spent_on_the_same_patients(cli, few, tmp_path, write_scans):
    first = private(few)
    assert [export().spending.epsilon for _ in range(2)] == [2, 2]
    shutil.rmtree(first.folder)
    private(write_scans(tmp_path / "others", 6, lesion=100, seed=1, prefix="q"))
    assert export().spending.epsilon == 2

    unexported = private(few)
    second = private(write_scans(tmp_path / "new scans", 6, lesion=100, seed=2))
    spent = export().spending
    manifests = first.manifest, second.manifest, unexported.manifest
    assert spent.epsilon == pytest.approx(recomputed(*manifests[:2]), rel=0.01)
    assert spent.epsilon_with_unexported == pytest.approx(recomputed(*manifests), rel=0.01)
    assert (spent.runs, spent.unexported, spent.unprotected) == (2, 1, 0)
    assert f"ε = {spent.epsilon:g}" in cli("source-site", "export").stdout


def test_a_model_without_a_guarantee_voids_the_total_and_cannot_start_a_private_run(cli, few):
    ordinary = train(few, None, "xray", backbone="tiny", steps=2).run
    export()
    result = cli(
        "source-site", "train", "--data", few, *TINY, "--epsilon", 2, "--from-run", ordinary.id
    )
    assert result.returncode == 1 and "was not private" in result.stderr
    private(few)
    assert "without a guarantee" in cli("source-site", "export").stdout


def test_a_run_that_starts_from_a_private_one_states_what_both_spent(few):
    earlier = private(few)
    later = private(few, from_run=earlier.id).manifest
    assert later.privacy.guarantee.epsilon == pytest.approx(recomputed(later), rel=0.01)
    assert later.privacy.guarantee.epsilon > 2.5
    assert export().spending.epsilon == later.privacy.guarantee.epsilon


def test_a_class_that_names_one_patient_is_refused(cli, tmp_path, write_scans):
    sheet = write_scans(tmp_path / "data", 8, lesion=100) / "labels.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b",ill,", b",rare,", 1))
    result = cli("source-site", "train", *TINY, "--epsilon", 8)
    assert result.returncode == 1 and '--map "rare="' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--epsilon 0", "--epsilon is 0"),
        ("--epsilon nan", "--epsilon is nan"),
        ("--epsilon 8 --delta 0.5", "--delta is 0.5"),
        ("--delta 1e-7", "Add --epsilon"),
        ("--epsilon 8 --recipe paper", "default recipe"),
        ("--epsilon 8 --no-freeze", "--no-freeze"),
        ("--epsilon 8 --backbone covid-caps", "covid-caps"),
        ("--epsilon 8 --batch-size 8", "--batch-size"),
        ("--epsilon 8 --shareable-report report.html", "--report"),
    ],
)
def test_what_cannot_be_private_is_refused_before_any_work(cli, few, arguments, cause):
    result = cli("source-site", "train", "--data", few, *arguments.split())
    assert result.returncode == 2 and cause in result.stderr
    assert not any(Home.of("source").folder("runs").iterdir())


@pytest.mark.parametrize(("epsilon", "code"), [(8, 0), (50, 1)])
def test_a_clear_leak_stops_a_private_run_only_if_its_guarantee_is_weak(
    cli, few, monkeypatch, epsilon, code
):
    rate = Rate(value=0.7, low=0.65, high=0.75)
    attack = Attack(name="loss", auc=rate, false_positive_rate=0.1, true_positive_rate=rate)
    leak = Leakage(members=70, held_out=10, attacks=(attack,))
    monkeypatch.setattr("source_site.privacy.leakage.measure_leakage", lambda *_: leak)
    private(few, epsilon)
    result = cli("source-site", "export", "--allow-leak")
    assert result.returncode == code and "CLEAR LEAK" in result.stderr


@pytest.mark.parametrize("held_out", [0, 1])
def test_studies_train_privately_however_the_coins_fall(tmp_path, monkeypatch, held_out):
    monkeypatch.setattr("source_site.training.private.method._HELD_OUT_RATE", held_out)
    write_site(tmp_path / "data", scanner="a", studies=4, seed=0, slices=12, size=64)
    train(backbone="tiny", epsilon=8, steps=2)
    assert export().leakage.too_few_patients
