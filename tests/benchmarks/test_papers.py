import argparse
import math
import sys

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from benchmarks.papers import baselines, comparison_cnn
from benchmarks.papers.covid_caps import divide
from benchmarks.papers.methods import compare
from benchmarks.papers.results import Table, claim, load
from benchmarks.papers.scoring import accuracy, balanced_accuracy
from benchmarks.papers.table3 import METHODS
from benchmarks.sites import Scan, Task, labelled_copy, scans_of, unlabelled_copy
from shared.demo.phantoms import write_slices

SOURCE, TARGET = torch.tensor(np.random.default_rng(0).normal(size=(2, 12, 5)))


def squared_mmd(source, target, everything):
    distances = cdist(everything, everything, "sqeuclidean")
    width = distances[~np.eye(len(everything), dtype=bool)].mean()

    def likeness(one, other):
        apart = cdist(one, other, "sqeuclidean")
        return sum(np.exp(-apart / (width * it)) for it in (1 / 4, 1 / 2, 1, 2, 4)).mean()

    return likeness(source, source) + likeness(target, target) - 2 * likeness(source, target)


def test_dans_term_is_the_mmd_of_five_gaussian_kernels():
    wanted = squared_mmd(SOURCE, TARGET[:7], torch.cat([SOURCE, TARGET[:7]]))
    assert baselines.mmd(SOURCE, TARGET[:7]).item() == pytest.approx(wanted)


def test_dsans_term_averages_the_classes_that_both_batches_hold():
    ours, theirs, one_hot = torch.arange(12) % 3, torch.arange(12) % 2, torch.eye(3).double()
    both = torch.cat([SOURCE, TARGET])
    wanted = [squared_mmd(SOURCE[ours == it], TARGET[theirs == it], both) for it in (0, 1)]
    found = baselines.local_mmd(SOURCE, TARGET, one_hot[ours], one_hot[theirs])
    assert found.item() == pytest.approx(np.mean(wanted))


def test_corals_term_is_skadas():
    losses = pytest.importorskip("skada.deep.losses")
    assert torch.isclose(baselines.coral(SOURCE, TARGET), losses.deepcoral_loss(SOURCE, TARGET))


def test_bnms_term_for_sure_predictions_is_minus_the_mean_root_of_the_class_counts():
    assert baselines.bnm(100 * torch.eye(2)[[0, 0, 0, 0, 1]]).item() == pytest.approx(-1.5)


def test_danns_critic_learns_the_domains_while_the_features_hide_them():
    critic = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(critic.weight)
    source, target = (torch.tensor([[it]], requires_grad=True) for it in (1.0, -1.0))
    baselines.confusion_of_domains(critic, source, target, 0.5).backward()
    wrong = 1 / (1 + math.e)
    assert critic.weight.grad.item() == pytest.approx(-wrong)
    assert (source.grad.item(), target.grad.item()) == pytest.approx((wrong / 4, -wrong / 4))


def test_the_comparison_cnn_has_the_papers_368_508_226_values():
    with torch.device("meta"):
        state = comparison_cnn.new_cnn(2, 0).state_dict()
    assert sum(it.numel() for it in state.values() if it.is_floating_point()) == 368_508_226


def test_a_table_keeps_what_was_done_and_leaves_what_is_claimed(tmp_path):
    table = Table("t", argparse.Namespace(work=tmp_path, results=tmp_path, minutes=None))
    with pytest.raises(SystemExit, match="1 cells failed"):
        table.fill([({"n": 0}, lambda: 1 / 0), ({"n": 1}, lambda: {"value": "first"})])
    with claim(tmp_path, "t {'n': 2}"):
        table.fill(({"n": n}, lambda: {"value": "second"}) for n in range(3))
    assert {it["n"]: it["value"] for it in load(tmp_path, "t")} == {0: "second", 1: "first"}


def test_accuracy_counts_cases_and_balanced_accuracy_counts_classes():
    assert (accuracy([[9, 0], [1, 0]]), balanced_accuracy([[9, 0], [1, 0]])) == (90, 50)


@pytest.fixture
def sites(tmp_path):
    for seed, name in enumerate(["one", "two"]):
        labels = write_slices(tmp_path / name, images=24, seed=seed, size=48)
        scans = [Scan(file, labels[file], f"p{n // 2}") for n, file in enumerate(labels)]
        labelled_copy(tmp_path / name, tmp_path / "sites" / "ct" / name, scans)
    return tmp_path / "sites"


def test_an_unlabelled_copy_keeps_patients_and_no_label(sites, tmp_path):
    copy = unlabelled_copy(sites / "ct/one", tmp_path / "copy")
    lines = (copy / "labels.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines == ["file,patient", *(f"{s.file},{s.patient}" for s in scans_of(sites / "ct/one"))]


def test_no_patient_is_both_trained_and_tested_on(sites):
    known, tested = divide(sites / "ct/one", 3, 0)
    assert (len(known), len(tested)) == (16, 8)
    assert not {it.patient for it in known} & {it.patient for it in tested}


def test_every_method_scores_every_case_of_the_target(sites, tmp_path, monkeypatch):
    folders = [f"--sites={sites}", f"--results={tmp_path}", f"--work={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["", *folders, "--backbone=tiny", "--steps=3", "--seeds=1"])
    compare(None, METHODS, [Task("ct/one", "ct/two")])
    counts = np.unique([it.label for it in scans_of(sites / "ct/two")], return_counts=True)[1]
    found = {it["method"]: np.sum(it["confusion"], axis=1) for it in load(tmp_path, "adaptation")}
    np.testing.assert_equal(found, dict.fromkeys(METHODS, counts))
