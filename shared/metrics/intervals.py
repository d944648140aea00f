"""95% intervals from resampling whole patients.

The bootstrap is the Bayesian one (Rubin 1981): each patient gets a random weight, so no resample
loses a class. A plain bootstrap of cases without an error claims certainty. So a lower limit also
counts half an imagined patient of each class who is classified wrongly, and an upper limit half of
one who is classified rightly. For one case a patient, that is close to Jeffreys' interval.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shared.metrics.arrays import Floats, Integers, Patients, numbered
from shared.metrics.scores import Scores, score, weighted_rates

RESAMPLES = 1000
_TAIL = 0.025
_IMAGINED_PATIENT = 0.5
_WEIGHTS_AT_ONCE = 1_000_000


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class ClassIntervals:
    sensitivity: Interval | None
    specificity: Interval | None
    auc: Interval | None


@dataclass(frozen=True)
class Intervals:
    """Named as in `Scores`."""

    accuracy: Interval
    balanced_accuracy: Interval
    auc: Interval | None
    per_class: dict[str, ClassIntervals]


class Estimate(NamedTuple):
    value: float
    interval: Interval


@dataclass(frozen=True)
class Assessment:
    patients: int
    scores: Scores
    intervals: Intervals


def assess(
    truth: Integers,
    probabilities: Floats,
    classes: Sequence[str],
    patients: Patients,
    predicted: Integers | None = None,
) -> Assessment:
    return Assessment(
        len(set(patients)),
        score(truth, probabilities, classes, predicted),
        score_intervals(truth, probabilities, classes, patients, predicted),
    )


def bootstrap(
    statistic: Callable[[Floats], Floats],
    patients: Patients,
    *,
    imagined: Floats | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Floats:
    """Draw a statistic, which maps weights shaped (resamples, cases) to a row for each resample.

    `imagined` appends a column of weights for each imagined patient, and gives their case counts.
    """
    owner = numbered(patients)
    sizes = np.zeros(0) if imagined is None else imagined
    random = np.random.default_rng(seed)
    step = max(1, _WEIGHTS_AT_ONCE // len(owner))
    draws = []
    for start in range(0, resamples, step):
        count = min(step, resamples - start)
        real = random.standard_exponential((count, owner.max() + 1))[:, owner]
        extra = random.standard_gamma(_IMAGINED_PATIENT, (count, len(sizes))) * sizes
        draws.append(statistic(np.hstack([real, extra])))
    return np.concatenate(draws)


def score_intervals(
    truth: Integers,
    probabilities: Floats,
    classes: Sequence[str],
    patients: Patients,
    predicted: Integers | None = None,
) -> Intervals:
    """Intervals for what `score` gives for the same arguments."""
    calls = probabilities.argmax(axis=1) if predicted is None else predicted
    actual, mistaken, sizes = _imagine(truth, len(classes), patients)

    def limit(imagined_calls: Integers, quantile: float) -> Floats:
        cases = (
            np.r_[truth, actual],
            # Beyond any probability, so that an imagined patient ranks first or last.
            np.vstack([probabilities, 3 * np.eye(len(classes))[imagined_calls] - 1]),
            np.r_[calls, imagined_calls],
        )
        draws = bootstrap(
            lambda weights: np.column_stack(weighted_rates(*cases, weights)),
            patients,
            imagined=sizes,
        )
        return np.asarray(np.quantile(draws, quantile, axis=0))

    limits = np.column_stack([limit(mistaken, _TAIL), limit(actual, 1 - _TAIL)]).clip(0, 1)
    accuracy, balanced, auc, *rest = (Interval(*pair) for pair in limits.tolist())
    return Intervals(
        accuracy,
        balanced,
        _defined(auc),
        {
            name: ClassIntervals(*map(_defined, rest[index :: len(classes)]))
            for index, name in enumerate(classes)
        },
    )


def gain(truth: Integers, before: Integers, after: Integers, patients: Patients) -> Estimate:
    """The change in balanced accuracy between two models' predictions for the same cases."""
    change = (after == truth).astype(float) - (before == truth)
    return balanced_mean(change, truth, patients, worst=-1)


def balanced_mean(
    values: Floats, truth: Integers, patients: Patients, *, worst: float = 0
) -> Estimate:
    """Average values from `worst` to 1 within each class, then over the classes."""
    present, _, sizes = _imagine(truth, 0, patients)
    member = np.r_[truth, present][:, None] == present

    def limit(imagined_value: float, quantile: float) -> float:
        own = member * np.r_[values, np.full(len(present), imagined_value)][:, None]
        draws = bootstrap(
            lambda weights: (weights @ own / (weights @ member)).mean(axis=1),
            patients,
            imagined=sizes,
        )
        return float(np.quantile(draws, quantile).clip(worst, 1))

    return Estimate(
        float(np.mean([values[truth == label].mean() for label in present])),
        Interval(limit(worst, _TAIL), limit(1, 1 - _TAIL)),
    )


def _imagine(
    truth: Integers, classes: int, patients: Patients
) -> tuple[Integers, Integers, Floats]:
    """Imagined patients' classes, mistakes and sizes, such that every class is called wrongly."""
    present = np.unique(truth)
    absent = np.setdiff1d(np.arange(classes), present)
    actual = np.r_[present, np.full(len(absent), np.bincount(truth).argmax())]
    mistaken = np.r_[np.roll(present, 1), absent]
    wrong = (actual != mistaken) | (len(absent) == 0)
    owner = numbered(patients)
    sizes = [np.sum(truth == label) / len(np.unique(owner[truth == label])) for label in actual]
    return actual[wrong], mistaken[wrong], np.array(sizes)[wrong]


def _defined(interval: Interval) -> Interval | None:
    return None if np.isnan(interval.low) else interval
