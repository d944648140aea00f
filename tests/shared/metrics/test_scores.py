import numpy as np
import pytest
from sklearn import metrics

from shared.metrics.scores import calibration_error, roc_curve, score, weighted_rates

CLASSES = ("a", "b", "c")


def tied_cases(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(3, size=80)
    votes = random.integers(1, 5, size=(80, 3)) + 2 * np.eye(3)[truth]
    return truth, votes / votes.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn(seed):
    truth, probabilities = tied_cases(seed)
    called = probabilities.argmax(axis=1)
    found = score(truth, probabilities, CLASSES)
    assert found.confusion == metrics.confusion_matrix(truth, called).tolist()
    assert (found.accuracy, found.balanced_accuracy, found.auc, found.brier) == pytest.approx(
        (
            metrics.accuracy_score(truth, called),
            metrics.balanced_accuracy_score(truth, called),
            metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
            sum(metrics.brier_score_loss(truth == c, probabilities[:, c]) for c in range(3)),
        )
    )
    for c, own in enumerate(found.per_class.values()):
        assert (own.sensitivity, own.specificity, own.auc) == pytest.approx(
            (
                metrics.recall_score(truth == c, called == c),
                metrics.recall_score(truth != c, called != c),
                metrics.roc_auc_score(truth == c, probabilities[:, c]),
            )
        )


def test_weighted_scores_agree_with_scikit_learn():
    truth, probabilities = tied_cases(4)
    called, weights = probabilities.argmax(axis=1), np.random.default_rng(0).random(80)
    found = weighted_rates(truth, probabilities, called, weights[None])
    assert found.balanced_accuracy[0] == pytest.approx(
        metrics.balanced_accuracy_score(truth, called, sample_weight=weights)
    )
    assert found.aucs[0, 1] == pytest.approx(
        metrics.roc_auc_score(truth == 1, probabilities[:, 1], sample_weight=weights)
    )


def test_roc_curve_agrees_with_scikit_learn():
    truth, probabilities = tied_cases(5)
    expected = metrics.roc_curve(truth == 0, probabilities[:, 0], drop_intermediate=False)
    np.testing.assert_allclose(roc_curve(truth == 0, probabilities[:, 0]), expected[:2])


def test_calibration_error_matches_a_hand_calculation():
    probabilities = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.0, 1.0]])
    # Three cases claim 2.9 right answers and give 2; one claims 0.65 and gives 1.
    assert calibration_error(np.array([0, 1, 1, 1]), probabilities) == pytest.approx(1.25 / 4)


def test_a_class_without_cases_has_no_sensitivity_and_is_left_out_of_the_means():
    found = score(np.array([0, 0, 1]), np.eye(3)[[0, 2, 1]], CLASSES)
    assert found.balanced_accuracy == 0.75
    assert (found.per_class["c"].sensitivity, found.per_class["c"].auc) == (None, None)
    assert found.per_class["c"].specificity == pytest.approx(2 / 3)


def test_one_class_gives_no_auc():
    assert score(np.array([1, 1]), np.eye(3)[[0, 1]], CLASSES).auc is None


def test_probabilities_that_are_not_numbers_are_never_scored():
    with pytest.raises(ValueError, match="finite"):
        score(np.array([0]), np.full((1, 3), np.nan), CLASSES)
