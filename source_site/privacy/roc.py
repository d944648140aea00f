"""An attack's scores, one a patient, as the figures that a bundle states."""

import numpy as np

from shared.bundle.privacy import Rate
from shared.metrics.arrays import Floats
from shared.metrics.intervals import bootstrap

_LOW_RATES = (0.01, 0.05, 0.1)
_FEWEST_FALSE_POSITIVES = 2


def low_false_positive_rate(held_out: int) -> float:
    """The lowest rate that so many held-out patients can resolve."""
    resolved = (rate for rate in _LOW_RATES if rate * held_out >= _FEWEST_FALSE_POSITIVES)
    return next(resolved, _LOW_RATES[-1])


def attack_rates(
    members: Floats, held_out: Floats, false_positive_rate: float
) -> tuple[Rate, Rate]:
    """The AUC and the true-positive rate, where a higher score says "member"."""
    held_out = np.sort(held_out)
    below, not_above = (np.searchsorted(held_out, members, side) for side in ("left", "right"))

    def rates(weights: Floats) -> Floats:
        inside, outside = (
            it / it.sum(axis=1, keepdims=True) for it in np.hsplit(weights, [len(members)])
        )
        share = np.pad(outside.cumsum(axis=1), ((0, 0), (1, 0)))
        auc = (share[:, below] + share[:, not_above]) / 2
        found = 1 - share[:, below] <= false_positive_rate + 1e-9
        return np.column_stack([(inside * auc).sum(axis=1), (inside * found).sum(axis=1)])

    patients = np.arange(len(members) + len(held_out))
    limits = np.quantile(bootstrap(rates, patients), [0.025, 0.975], axis=0)
    figures = np.vstack([rates(np.ones((1, len(patients)))), limits]).clip(0, 1).round(3)
    auc, found = (
        Rate(value=value, low=min(low, value), high=max(high, value))
        for value, low, high in figures.T.tolist()
    )
    return auc, found
