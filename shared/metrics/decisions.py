"""Learn a site's `Confidence` from labels, apply it, and try it on patients that it did not see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shared.bundle.confidence import Confidence, OperatingPoint, PredictionSets
from shared.metrics.arrays import Flags, Floats, Integers, Patients, numbered, patient_weights
from shared.metrics.calibration import calibrated, fit_temperature_and_biases
from shared.metrics.folds import patient_folds
from shared.metrics.thresholds import threshold

_FOLDS = 10


@dataclass(frozen=True)
class Wishes:
    sensitivity: tuple[int, float] | None = None
    """A class's index, and the share of its cases to catch."""
    coverage: float | None = None


class Decisions(NamedTuple):
    probabilities: Floats
    predicted: Integers
    sets: Flags
    """Shaped (cases, classes). Without prediction sets, it marks the predicted class alone."""


def decide(log_probabilities: Floats, confidence: Confidence | None) -> Decisions:
    classes = np.arange(log_probabilities.shape[1])
    confidence = confidence or Confidence(patients=1, temperature=1, biases=(0,) * len(classes))
    probabilities = calibrated(
        log_probabilities, confidence.temperature, np.array(confidence.biases)
    )
    ranking = probabilities.copy()
    if point := confidence.operating_point:
        reached = probabilities[:, point.class_index] >= point.threshold
        ranking[:, point.class_index] = np.where(reached, 2, -1)
    predicted = ranking.argmax(axis=1)
    sets = predicted[:, None] == classes
    if confidence.sets:
        sets |= probabilities >= confidence.sets.thresholds
    return Decisions(probabilities, predicted, sets)


def fit_confidence(
    log_probabilities: Floats, truth: Integers, patients: Patients, wishes: Wishes
) -> Confidence:
    """The model must not have been trained on these labels."""
    owner = numbered(patients)
    temperature, biases = fit_temperature_and_biases(
        log_probabilities, truth, patient_weights(owner)
    )
    probabilities = calibrated(log_probabilities, temperature, biases)

    def reached_by(label: int, rate: float) -> float:
        own = truth == label
        return threshold(probabilities[own, label], owner[own], rate) if own.any() else 0.0

    point = sets = None
    if wishes.sensitivity:
        label, rate = wishes.sensitivity
        point = OperatingPoint(
            class_index=label, sensitivity=rate, threshold=reached_by(label, rate)
        )
    if wishes.coverage:
        sets = PredictionSets(
            coverage=wishes.coverage,
            thresholds=tuple(reached_by(label, wishes.coverage) for label in range(len(biases))),
        )
    return Confidence(
        patients=int(owner.max()) + 1,
        temperature=temperature,
        biases=tuple(biases.tolist()),
        operating_point=point,
        sets=sets,
    )


def decide_out_of_fold(
    log_probabilities: Floats, truth: Integers, patients: Patients, wishes: Wishes
) -> Decisions:
    """Decide each case with a calibration and thresholds fitted to other patients."""
    owner = numbered(patients)
    folds = patient_folds(owner, truth, _FOLDS, seed=0)
    whole = decide(log_probabilities, None)
    for fold in np.unique(folds):
        held = folds == fold
        fitted = fit_confidence(log_probabilities[~held], truth[~held], owner[~held], wishes)
        part = decide(log_probabilities[held], fitted)
        whole.probabilities[held], whole.predicted[held], whole.sets[held] = part
    return whole
