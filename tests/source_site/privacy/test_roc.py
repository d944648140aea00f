import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from source_site.privacy.roc import attack_rates, low_false_positive_rate


@pytest.mark.parametrize("decimals", [0, 6], ids=["ties", "no ties"])
def test_figures_agree_with_scikit_learn(decimals):
    random = np.random.default_rng(0)
    members, held_out = (random.normal(at, 1, n).round(decimals) for at, n in [(1, 300), (0, 60)])
    truth, scores = np.arange(360) < 300, np.r_[members, held_out]
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    auc, found = attack_rates(members, held_out, 0.05)
    assert auc.value == pytest.approx(roc_auc_score(truth, scores), abs=5e-4)
    assert found.value == pytest.approx(true[false <= 0.05].max(), abs=5e-4)


def test_the_interval_covers_the_true_auc_about_95_times_in_100():
    random, truth = np.random.default_rng(0), norm.cdf(0.4 / 2**0.5)
    samples = ((random.normal(0.4, 1, 120), random.normal(0, 1, 30)) for _ in range(200))
    aucs = [attack_rates(*sample, 0.1)[0] for sample in samples]
    assert 0.9 <= np.mean([auc.low <= truth <= auc.high for auc in aucs]) <= 0.99


@pytest.mark.parametrize(("held_out", "rate"), [(10, 0.1), (39, 0.1), (40, 0.05), (200, 0.01)])
def test_more_held_out_patients_resolve_a_lower_false_positive_rate(held_out, rate):
    assert low_false_positive_rate(held_out) == rate
