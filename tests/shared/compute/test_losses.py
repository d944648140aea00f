from math import log

import pytest
import torch
from torch.nn import functional

from shared.compute import losses

SCORES = torch.tensor([[0.8, 0.2], [0.4, 0.6]]).log()
FIRST = torch.tensor([0, 0])


def test_focal_loss_weighs_cross_entropy_by_the_squared_miss():
    expected = [-(0.2**2) * log(0.8), -(0.6**2) * log(0.4)]
    assert losses.focal(SCORES, FIRST, gamma=2).tolist() == pytest.approx(expected)


def test_focal_loss_without_gamma_is_smoothed_cross_entropy():
    expected = functional.cross_entropy(SCORES, FIRST, label_smoothing=0.1, reduction="none")
    assert torch.allclose(losses.focal(SCORES, FIRST, gamma=0, smoothing=0.1), expected)


def test_margin_loss_counts_a_short_true_capsule_fully_and_a_long_false_one_by_half():
    expected = [0.1**2 + 0.5 * 0.1**2, 0.5**2 + 0.5 * 0.5**2]
    assert losses.margin(SCORES, FIRST).tolist() == pytest.approx(expected, rel=1e-5)


def test_entropy_is_over_all_classes():
    total = 0.8 * log(0.8) + 0.2 * log(0.2) + 0.4 * log(0.4) + 0.6 * log(0.6)
    assert losses.entropy(SCORES).item() == pytest.approx(-total / 2)


def test_diversity_is_the_negative_entropy_of_the_mean_prediction():
    assert losses.diversity(SCORES).item() == pytest.approx(0.6 * log(0.6) + 0.4 * log(0.4))


def test_diversity_towards_a_mix_is_the_divergence_from_it():
    found = losses.diversity(SCORES, torch.tensor([0.9, 0.1])).item()
    assert found == pytest.approx(0.6 * log(0.6 / 0.9) + 0.4 * log(0.4 / 0.1))


def test_certain_predictions_keep_every_gradient_finite():
    scores = torch.tensor([[200.0, -200.0]] * 2, requires_grad=True)
    terms = losses.entropy(scores), losses.diversity(scores), losses.focal(scores, FIRST, 2).sum()
    sum(terms).backward()
    assert scores.grad.isfinite().all()
