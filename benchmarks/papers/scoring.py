"""What a cell keeps of a method's predictions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: Sequence[str]) -> list[list[int]]:
    """Rows are the true classes, in alphabetical order."""
    return confusion_matrix(truth, predicted, labels=range(len(classes))).tolist()


def accuracy(matrix: list[list[int]]) -> float:
    return float(100 * np.trace(matrix) / np.sum(matrix))


def balanced_accuracy(matrix: list[list[int]]) -> float:
    cases = np.sum(matrix, axis=1)
    return float(100 * np.mean(np.diag(matrix)[cases > 0] / cases[cases > 0]))
