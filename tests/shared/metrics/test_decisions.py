import numpy as np
import pytest
from scipy.special import softmax

from shared.bundle.confidence import Confidence, OperatingPoint, PredictionSets
from shared.metrics.decisions import Wishes, decide, decide_out_of_fold, fit_confidence
from shared.metrics.thresholds import patients_needed, predictive_values, threshold
from tests.shared.metrics.test_calibration import honest_cases

UNCHANGED = {"patients": 50, "temperature": 1, "biases": (0, 0, 0)}


@pytest.mark.parametrize(("rate", "needed"), [(0.5, 1), (0.8, 4), (0.9, 9), (0.95, 19), (0.99, 99)])
def test_patients_needed_are_the_fewest_for_which_n_over_n_plus_one_reaches_the_rate(rate, needed):
    assert patients_needed(rate) == needed


@pytest.mark.parametrize(("count", "rank"), [(5, 1), (9, 1), (18, 1), (19, 2), (99, 10)])
def test_threshold_is_the_conformal_order_statistic(count, rank):
    ranks = np.random.default_rng(0).permutation(count) + 1.0
    assert threshold(ranks, np.arange(count), 0.9) == rank


def test_one_patient_with_many_easy_cases_does_not_raise_the_threshold():
    evidence = np.r_[np.arange(1, 10) / 20, np.full(500, 0.99)]
    assert threshold(evidence, np.r_[np.arange(9), np.full(500, 9)], 0.9) == 0.05


def test_predictive_values_follow_bayes_rule():
    # Of 1,000 people 100 are ill: 90 true and 180 false positives, 720 true and 10 false negatives.
    assert predictive_values(0.9, 0.8, 0.1) == pytest.approx((90 / 270, 720 / 730))
    assert predictive_values(1, 0, 0.1)[1] is None


def test_calibration_recovers_the_true_probabilities_after_a_change_of_mix():
    logits, truth = honest_cases(4000)
    distorted = 3 * (logits + np.array([1.5, 0, -1]))
    fitted = fit_confidence(distorted, truth, np.arange(4000), Wishes())
    assert np.abs(decide(distorted, fitted).probabilities - softmax(logits, axis=1)).mean() < 0.015


def test_copies_of_a_patients_case_are_no_further_evidence():
    logits, truth = honest_cases(15)
    once = fit_confidence(logits, truth, np.arange(15), Wishes())
    copies = np.arange(15).repeat(20)
    again = fit_confidence(logits[copies], truth[copies], copies, Wishes())
    assert again.biases == pytest.approx(once.biases, abs=1e-3)


def test_below_its_threshold_the_named_class_gives_way_to_the_next_likeliest():
    stated = np.log([[0.1, 0.7, 0.2], [0.5, 0.1, 0.4]])
    for limit, expected in [(0.09, [0, 0]), (0.3, [1, 0]), (0.6, [1, 2])]:
        point = OperatingPoint(class_index=0, sensitivity=0.9, threshold=limit)
        found = decide(stated, Confidence(**UNCHANGED, operating_point=point))
        assert found.predicted.tolist() == expected


def test_a_set_holds_the_prediction_and_every_class_that_reaches_its_threshold():
    sets = PredictionSets(coverage=0.9, thresholds=(0.05, 0.99, 0.5))
    found = decide(np.log([[0.1, 0.7, 0.2], [0.01, 0.9, 0.09]]), Confidence(**UNCHANGED, sets=sets))
    assert found.sets.tolist() == [[True, True, False], [False, True, False]]


def test_promised_sensitivity_and_coverage_hold_for_new_patients_on_average():
    new_logits, new_truth = honest_cases(2000, seed=999)
    caught, covered = [], []
    for seed in range(40):
        logits, truth = honest_cases(100, seed)
        point = fit_confidence(3 * logits, truth, np.arange(100), Wishes(sensitivity=(2, 0.9)))
        caught.append((decide(3 * new_logits, point).predicted[new_truth == 2] == 2).mean())
        fitted = fit_confidence(3 * logits, truth, np.arange(100), Wishes(coverage=0.9))
        sets = decide(3 * new_logits, fitted).sets
        covered.append([sets[new_truth == label, label].mean() for label in range(3)])
    assert np.mean(caught) == pytest.approx(0.915, abs=0.025)
    assert np.mean(covered, axis=0) == pytest.approx([0.915] * 3, abs=0.025)


def test_out_of_fold_figures_show_the_miss_that_the_fitted_threshold_hides():
    evidence = np.r_[0.02, np.linspace(0.8, 0.95, 11), np.linspace(0.05, 0.3, 12)]
    stated, truth = np.log(np.c_[evidence, 1 - evidence]), np.repeat([0, 1], 12)
    arguments = stated, truth, np.arange(24), Wishes(sensitivity=(0, 0.9))
    assert decide(stated, fit_confidence(*arguments)).predicted[0] == 0
    assert decide_out_of_fold(*arguments).predicted[0] == 1
