import numpy as np
import pytest
from scipy import stats

from shared.metrics.intervals import bootstrap, gain, score_intervals

CLASSES = ("ill", "well")


def intervals(truth, right, patients):
    return score_intervals(truth, np.eye(2)[np.where(right, truth, 1 - truth)], CLASSES, patients)


def test_bootstrap_of_a_mean_has_the_textbook_standard_error():
    values = np.random.default_rng(0).normal(size=400)
    draws = bootstrap(lambda weights: weights @ values / weights.sum(axis=1), np.arange(400))
    assert draws.std() == pytest.approx(stats.sem(values), rel=0.1)


@pytest.mark.parametrize("hits", [25, 45, 50])
def test_with_one_case_a_patient_sensitivity_gets_about_jeffreys_interval(hits):
    found = intervals(np.repeat([0, 1], 50), np.arange(100) < hits, np.arange(100))
    expected = stats.beta(hits + 0.5, 50 - hits + 0.5).ppf([0.025, 0.975])
    assert found.per_class["ill"].sensitivity == pytest.approx(expected, abs=0.02)


def test_many_faultless_slices_of_six_patients_prove_little():
    found = intervals(np.repeat([0, 1], 240), np.full(480, True), np.arange(480) // 80)
    assert found.balanced_accuracy.low < 0.7
    assert found.auc.low < 0.7
    assert found.balanced_accuracy.high == pytest.approx(1)


def test_copies_of_each_patients_case_do_not_narrow_the_interval():
    truth, right, patients = np.arange(40) % 2, np.arange(40) % 5 > 0, np.arange(40)
    copied = intervals(truth.repeat(9), right.repeat(9), patients.repeat(9))
    assert copied.accuracy == pytest.approx(intervals(truth, right, patients).accuracy)


@pytest.mark.parametrize(("patients", "slices", "skill"), [(8, 20, 0.8), (60, 1, 0.95)])
def test_intervals_cover_the_true_balanced_accuracy(patients, slices, skill):
    random = np.random.default_rng(1)
    owner = np.arange(patients).repeat(slices)
    covered = 0
    for _ in range(60):
        chance = random.beta(2 * skill, 2 * (1 - skill), patients)[owner]
        low, high = intervals(
            owner % 2, random.random(len(owner)) < chance, owner
        ).balanced_accuracy
        covered += low <= skill <= high
    assert covered >= 55


def test_classes_without_cases_have_only_a_specificity():
    found = score_intervals(np.zeros(9, int), np.eye(3)[[0] * 9], "abc", np.arange(9))
    assert found.auc is None
    assert found.per_class["a"].specificity is None
    assert found.per_class["c"].sensitivity is None
    assert found.per_class["c"].specificity.low < 0.9


def test_gain_is_paired_so_a_small_steady_improvement_shows():
    truth = np.arange(400) % 2
    before = np.where(np.arange(400) < 160, 1 - truth, truth)
    after = np.where(np.arange(400) < 144, 1 - truth, truth)
    found = gain(truth, before, after, np.arange(400))
    assert found.value == pytest.approx(0.04)
    assert 0 < found.interval.low < 0.04 < found.interval.high


def test_equal_predictions_do_not_prove_equal_models():
    truth = np.arange(10) % 2
    low, high = gain(truth, truth, truth, np.arange(10)).interval
    assert low < -0.1 < 0.1 < high
