import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shared.metrics.folds import patient_folds


@given(st.lists(st.tuples(st.sampled_from("abcdefghij"), st.integers(0, 3))), st.integers(2, 6))
def test_no_patient_is_in_two_folds_and_no_fold_is_needlessly_empty(cases, count):
    patients, labels = [case[0] for case in cases], [case[1] for case in cases]
    folds = patient_folds(patients, labels, count, seed=0)
    assert len(set(zip(patients, folds, strict=True))) == len(set(patients))
    assert set(folds) == set(range(min(count, len(set(patients)))))


def test_each_fold_gets_its_share_of_a_rare_class():
    labels = np.array([1] * 5 + [0] * 95)
    folds = patient_folds(np.arange(100), labels, 5, seed=3)
    assert np.bincount(folds, labels).tolist() == [1] * 5
    assert np.bincount(folds).tolist() == [20] * 5


def test_the_seed_decides_the_folds():
    one, again, other = (patient_folds(np.arange(50), [0] * 50, 5, seed) for seed in (1, 1, 2))
    assert one.tolist() == again.tolist() != other.tolist()
