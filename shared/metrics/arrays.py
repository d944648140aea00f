"""The array types of this package, and the arithmetic that its modules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Patients = Sequence[str] | NDArray[Any]
"""One name or number for each case."""


def numbered(names: Sequence[Any] | NDArray[Any]) -> Integers:
    """Replace names by 0, 1, 2 and so on, in order of first appearance."""
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)


def patient_weights(patients: Patients) -> Floats:
    """Weights under which each patient's cases together count as one."""
    owner = numbered(patients)
    return np.asarray(1 / np.bincount(owner)[owner])


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    result: Floats = part / np.where(whole > 0, whole, np.nan)
    return result
