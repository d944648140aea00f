"""How well probabilities match the truth. A score that the cases cannot give is None."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shared.metrics.arrays import Flags, Floats, Integers, ratio

CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class ClassScores:
    cases: int
    sensitivity: float | None
    specificity: float | None
    auc: float | None


@dataclass(frozen=True)
class Scores:
    cases: int
    accuracy: float
    balanced_accuracy: float
    """The mean sensitivity of the classes that have cases."""
    auc: float | None
    """The mean of each such class's AUC against the rest."""
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]
    """A row for each true class, a column for each predicted one."""
    brier: float
    ece: float


class Rates(NamedTuple):
    """A row for each weighting of the cases; the last three have a column for each class."""

    accuracy: Floats
    balanced_accuracy: Floats
    auc: Floats
    sensitivities: Floats
    specificities: Floats
    aucs: Floats


class Reliability(NamedTuple):
    """The bins of confidence that hold cases."""

    cases: Integers
    confidence: Floats
    accuracy: Floats


def score(
    truth: Integers,
    probabilities: Floats,
    classes: Sequence[str],
    predicted: Integers | None = None,
) -> Scores:
    """`predicted` defaults to each case's likeliest class."""
    truth, probabilities = np.asarray(truth), np.asarray(probabilities, dtype=np.float64)
    if len(truth) == 0 or probabilities.shape != (len(truth), len(classes)):
        raise ValueError("scores need at least one case, and a probability for each class")
    if not np.isfinite(probabilities).all() or truth.min() < 0 or truth.max() >= len(classes):
        raise ValueError("scores need finite probabilities, and labels among the classes")
    if predicted is None:
        predicted = probabilities.argmax(axis=1)
    found = weighted_rates(truth, probabilities, predicted, np.ones((1, len(truth))))
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (truth, predicted), 1)
    return Scores(
        cases=len(truth),
        accuracy=float(found.accuracy[0]),
        balanced_accuracy=float(found.balanced_accuracy[0]),
        auc=_defined(found.auc[0]),
        per_class={
            name: ClassScores(
                cases=int(confusion[index].sum()),
                sensitivity=_defined(found.sensitivities[0, index]),
                specificity=_defined(found.specificities[0, index]),
                auc=_defined(found.aucs[0, index]),
            )
            for index, name in enumerate(classes)
        },
        confusion=confusion.tolist(),
        brier=brier(truth, probabilities),
        ece=calibration_error(truth, probabilities),
    )


def weighted_rates(
    truth: Integers, probabilities: Floats, predicted: Integers, weights: Floats
) -> Rates:
    """Score many weightings at once. `weights` is positive, shaped (weightings, cases)."""
    classes = np.arange(probabilities.shape[1])
    actual, called = truth[:, None] == classes, predicted[:, None] == classes
    hits = weights @ (actual & called)
    sensitivities = ratio(hits, weights @ actual)
    aucs = np.stack([_auc(actual[:, c], probabilities[:, c], weights) for c in classes], axis=1)
    present = actual.any(axis=0)
    return Rates(
        accuracy=hits.sum(axis=1) / weights.sum(axis=1),
        balanced_accuracy=sensitivities[:, present].mean(axis=1),
        auc=aucs[:, present].mean(axis=1),
        sensitivities=sensitivities,
        specificities=ratio(weights @ (~actual & ~called), weights @ ~actual),
        aucs=aucs,
    )


def brier(truth: Integers, probabilities: Floats) -> float:
    """The squared error summed over classes: 0 is perfect and 2 is the worst."""
    errors = probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))
    return float((errors**2).sum(axis=1).mean())


def reliability(truth: Integers, probabilities: Floats, bins: int = CONFIDENCE_BINS) -> Reliability:
    """Group cases by their likeliest class's probability, in bins of equal width."""
    confidence = probabilities.max(axis=1)
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    cases = np.bincount(place)
    used = cases > 0
    return Reliability(
        cases[used],
        np.bincount(place, confidence)[used] / cases[used],
        np.bincount(place, probabilities.argmax(axis=1) == truth)[used] / cases[used],
    )


def calibration_error(truth: Integers, probabilities: Floats, bins: int = CONFIDENCE_BINS) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy."""
    cases, confidence, accuracy = reliability(truth, probabilities, bins)
    return float(np.average(np.abs(confidence - accuracy), weights=cases))


def roc_curve(positive: Flags, evidence: Floats) -> tuple[Floats, Floats]:
    """The false and the true positive rate at each threshold, from (0, 0) to (1, 1)."""
    _, level = np.unique(-evidence, return_inverse=True)
    false, true = (np.r_[0, np.bincount(level, kind).cumsum()] for kind in (~positive, positive))
    return false / false[-1], true / true[-1]


def _auc(positive: Flags, evidence: Floats, weights: Floats) -> Floats:
    """The chance that a positive case outranks a negative one; a tie counts half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(evidence[negatives])]
    passed = np.zeros((len(weights), len(negatives) + 1))
    np.cumsum(weights[:, negatives], axis=1, out=passed[:, 1:])
    below = np.searchsorted(evidence[negatives], evidence[positive], side="left")
    up_to = np.searchsorted(evidence[negatives], evidence[positive], side="right")
    own = weights[:, positive]
    wins = (own * (passed[:, below] + passed[:, up_to])).sum(axis=1) / 2
    return np.minimum(ratio(wins, own.sum(axis=1) * passed[:, -1]), 1)


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
