"""Cross-validation folds that keep each patient whole."""

import numpy as np

from shared.metrics.arrays import Integers, Patients, numbered


def patient_folds(patients: Patients, labels: Patients, folds: int, seed: int) -> Integers:
    """Each case's fold, from 0. With fewer patients than folds, the last folds stay empty.

    Patients are dealt out class by class, so a class with two patients is never missing from a
    training set. A patient with several labels counts for the rarest of them.
    """
    owner, label = numbered(patients), numbered(labels)
    if len(owner) == 0:
        return owner
    rarity = np.bincount(label).argsort(kind="stable").argsort()
    stratum = np.full(owner.max() + 1, len(rarity))
    np.minimum.at(stratum, owner, rarity[label])
    # Patients of about one size are dealt together, which evens out the folds' cases.
    size = np.log2(np.bincount(owner)).round()
    order = np.lexsort((np.random.default_rng(seed).random(len(size)), -size, stratum))
    fold = np.empty(len(order), dtype=np.intp)
    fold[order] = np.arange(len(order)) % folds
    return fold[owner]
