"""Calibration: a temperature, and at the target a bias for each class."""

import numpy as np

from shared.metrics.arrays import Floats, Integers, log_softmax

TEMPERATURES = (0.05, 20.0)
_LEAST_LOG_PROBABILITY = -100.0
_PRIOR_SPREAD = 1.0
"""The standard deviation expected of log T and of each bias, before any local label is seen."""


def fit_temperature(
    log_probabilities: Floats, truth: Integers, weights: Floats | None = None
) -> float:
    """The T, within `TEMPERATURES`, for which softmax(log p / T) fits held-out cases best."""
    logits = _bounded(log_probabilities)
    weights = np.ones(len(truth)) if weights is None else np.asarray(weights)
    targets = _targets(np.asarray(truth), logits.shape[1], weights)
    low, high = np.log(TEMPERATURES)
    # The loss is convex in 1/T, so the sign of its slope says on which side the best T lies.
    for _ in range(30):
        middle = (low + high) / 2
        excess = np.exp(log_softmax(logits / np.exp(middle))) - targets
        slope = weights @ (excess * logits).sum(axis=1)
        if abs(slope) < 1e-12:
            break
        low, high = (middle, high) if slope > 0 else (low, middle)
    return float(np.exp(middle))


def fit_temperature_and_biases(
    log_probabilities: Floats, truth: Integers, weights: Floats
) -> tuple[float, Floats]:
    """Also follow the site's class mix (Alexandari et al. 2020), as far as the labels bear out.

    `weights` sum to the number of independent cases; few of them leave the model much as it was.
    """
    from scipy.optimize import minimize

    logits = _bounded(log_probabilities)
    classes = logits.shape[1]
    targets = truth[:, None] == np.arange(classes)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        scaled = logits / np.exp(parameters[0])
        fitted = log_softmax(scaled + parameters[1:])
        excess = weights[:, None] * (np.exp(fitted) - targets)
        slope = np.r_[-(excess * scaled).sum(), excess.sum(axis=0)]
        pull = parameters / _PRIOR_SPREAD**2
        return float(pull @ parameters / 2 - weights @ fitted[targets]), slope + pull

    bounds = [tuple(np.log(TEMPERATURES))] + [(None, None)] * classes
    best = minimize(loss, np.zeros(classes + 1), jac=True, bounds=bounds, method="L-BFGS-B").x
    return float(np.exp(best[0])), best[1:]


def calibrated(log_probabilities: Floats, temperature: float, biases: Floats) -> Floats:
    """Probabilities, not their logarithms."""
    return np.asarray(np.exp(log_softmax(_bounded(log_probabilities) / temperature + biases)))


def _bounded(log_probabilities: Floats) -> Floats:
    return np.asarray(np.maximum(log_probabilities, _LEAST_LOG_PROBABILITY), dtype=np.float64)


def _targets(truth: Integers, classes: int, weights: Floats) -> Floats:
    """Labels softened by half an error in all, so that faultless cases don't ask for certainty."""
    effective_cases = weights.sum() ** 2 / (weights**2).sum()
    doubt = 0.5 / (effective_cases + 1)
    result: Floats = np.where(
        truth[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1)
    )
    return result
