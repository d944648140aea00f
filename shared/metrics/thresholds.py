"""Thresholds that a stated share of a class's future cases will reach, on average.

This is split conformal prediction with the patient as the unit (Lee, Barber and Willett 2023). It
sets both an operating point and each class's place in a prediction set.
"""

import math

import numpy as np

from shared.metrics.arrays import Floats, Patients, patient_weights

_ROUNDING = 1e-9


def patients_needed(rate: float) -> int:
    """The fewest patients of a class that can promise this sensitivity or coverage."""
    return max(1, math.ceil(rate / (1 - rate) - _ROUNDING))


def threshold(evidence: Floats, patients: Patients, rate: float) -> float:
    """Take the probabilities that one class's cases were given for that class.

    With fewer than `patients_needed`, the lowest of them is returned, which promises less.
    """
    order = np.argsort(evidence)
    weights = patient_weights(patients)[order]
    # The next patient might fall below all of these, and so counts as one miss already.
    allowed_misses = (1 - rate) * (weights.sum() + 1) - 1
    missed = np.searchsorted(weights.cumsum(), allowed_misses + _ROUNDING, side="right")
    return float(evidence[order[min(int(missed), len(order) - 1)]])


def predictive_values(
    sensitivity: float, specificity: float, prevalence: float
) -> tuple[float | None, float | None]:
    """The positive and the negative one; None for an answer that is never given."""
    hits, rejections = sensitivity * prevalence, specificity * (1 - prevalence)
    positives = hits + (1 - specificity) * (1 - prevalence)
    negatives = rejections + (1 - sensitivity) * prevalence
    return hits / positives if positives else None, rejections / negatives if negatives else None
