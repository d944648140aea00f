"""How well scanner, view, age, sex and image size alone predict the label."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from shared.bundle.shortcuts import FEWEST_PATIENTS, Factor, Shortcut, ShortcutCheck
from shared.imaging.cases import Case
from shared.metrics.arrays import Floats, Integers, Patients, numbered
from shared.metrics.intervals import balanced_mean

_MOST_BINS = 10
_CASES_IN_A_BIN = 10


def check_shortcuts(cases: Sequence[Case], labels: Patients, folds: Integers) -> ShortcutCheck:
    """Take each case's label, and its fold of a cross-validation by patient."""
    truth, patients = numbered(labels), numbered([case.patient for case in cases])
    chance = 1 / len(np.unique(truth))
    if patients.max() + 1 < FEWEST_PATIENTS or len(np.unique(folds)) < 2:
        return ShortcutCheck(chance=chance, too_few_patients=True)
    values = _factors(cases)
    unstated = tuple(name for name, own in values.items() if all(each is None for each in own))
    # That a value is missing can give the label away too, so None is a value like any other.
    evidence: dict[tuple[Factor, ...], Floats] = {
        (name,): _evidence(numbered(own), truth, folds)
        for name, own in values.items()
        if len(set(own)) > 1
    }
    varying = tuple(name for (name,) in evidence)
    if len(varying) > 1:
        evidence[varying] = np.sum(list(evidence.values()), axis=0)
    measured = []
    for factors, likelihoods in evidence.items():
        right = likelihoods.argmax(axis=1) == truth
        value, (low, high) = balanced_mean(right.astype(float), truth, patients)
        measured.append(
            Shortcut(
                factors=factors,
                balanced_accuracy=round(value, 2),
                low=round(low, 2),
                high=round(high, 2),
            )
        )
    return ShortcutCheck(
        chance=chance,
        measured=tuple(measured),
        uniform=tuple(name for name in values if name not in unstated + varying),
        unstated=unstated,
    )


def _factors(cases: Sequence[Case]) -> dict[Factor, Sequence[Hashable]]:
    details = [case.details for case in cases]
    sizes = Counter(each.size for each in details)
    areas = _binned([each.size[0] * each.size[1] if each.size else None for each in details])
    return {
        "scanner": [each.scanner or None for each in details],
        "view": [each.view or None for each in details],
        "age": _binned([each.age for each in details]),
        "sex": [each.sex or None for each in details],
        # A common size marks a detector; among cropped images, only how large they are tells.
        "image size": [
            each.size if sizes[each.size] >= _CASES_IN_A_BIN else area
            for each, area in zip(details, areas, strict=True)
        ],
    }


def _binned(values: Sequence[float | None]) -> list[int | None]:
    stated = [value for value in values if value is not None]
    if not stated:
        return [None] * len(values)
    bins = int(np.clip(len(stated) // _CASES_IN_A_BIN, 2, _MOST_BINS))
    edges = np.quantile(stated, np.arange(1, bins) / bins)
    numbers = [value or 0 for value in values]
    # A value on an edge gets a bin of its own, so that a much repeated one stays apart.
    places = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, side="right")
    return [None if v is None else int(place) for v, place in zip(values, places, strict=True)]


def _evidence(levels: Integers, truth: Integers, folds: Integers) -> Floats:
    """Naive Bayes: each case's log P(level | class), counted in the other folds."""
    evidence = np.zeros((len(truth), truth.max() + 1))
    for fold in np.unique(folds):
        held = folds == fold
        counts = np.zeros((levels.max() + 1, evidence.shape[1]))
        np.add.at(counts, (levels[~held], truth[~held]), 1)
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        evidence[held] = np.log(shares + 1 / len(truth))[levels[held]]
    return evidence
