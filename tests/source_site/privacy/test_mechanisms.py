"""The parts on which the guarantee rests, on features that the tests make up."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize, stats

from shared.bundle.privacy import Mechanism
from shared.compute.likeness import Spread
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from source_site.privacy import accounting, noise
from source_site.training.private import descent
from source_site.training.private.curator import Curator, by_patient
from tests.features import WIDTH, examples_of


def noisy_gradient(monkeypatch, scans, multiplier, rate=1):
    """What one step of training adds up, before the optimiser scales it."""
    seen = []

    def watched(total, deviation):
        seen.append(noise.with_noise(total, deviation))
        return seen[-1].clone()

    monkeypatch.setattr(descent, "with_noise", watched)
    mechanism = Mechanism.model_construct(noise_multiplier=multiplier, sample_rate=rate, steps=1)
    network, spread = (
        Network(NetworkSpec(backbone="tiny"), 2),
        Spread(torch.zeros(WIDTH), torch.ones(WIDTH)),
    )
    examples = examples_of(scans)
    patients = by_patient(examples, np.arange(len(examples.rows)))
    descent.descend(network, examples, patients, spread, torch.tensor([50.0, 50]), mechanism)
    (gradient,) = seen
    return gradient / descent._CLIP


def ordinary_scans(patients):
    return list(torch.randn(patients, 2, 3, WIDTH, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("value", [50.0, 1e30, math.nan])
def test_a_patient_with_many_extreme_scans_moves_a_step_by_one_clip_at_most(monkeypatch, value):
    others = ordinary_scans(150)
    without = noisy_gradient(monkeypatch, others, 0)
    with_one_more = noisy_gradient(monkeypatch, [*others, torch.full((40, 5, WIDTH), value)], 0)
    moved = (with_one_more - without).norm()
    assert moved <= 1.001 and (value != 50 or moved > 0.99)


def test_every_patient_of_a_large_batch_counts_once(monkeypatch):
    pair = [torch.full((1, 1, WIDTH), 50.0), torch.full((1, 1, WIDTH), -50.0)]
    assert noisy_gradient(monkeypatch, pair * 75, 0).norm() == pytest.approx(150, rel=1e-3)


def test_a_step_that_samples_nobody_still_gets_its_noise(monkeypatch):
    steps = [noisy_gradient(monkeypatch, ordinary_scans(4), 7, rate=1e-12) for _ in range(20)]
    assert torch.stack(steps).std() == pytest.approx(7, rel=0.08)


def curator_of(patients, multiplier, steps=1):
    paid = Mechanism.model_construct(noise_multiplier=multiplier, sample_rate=1, steps=steps)
    return Curator([np.array([number]) for number in range(patients)], {"centre": paid})


def test_a_total_clips_each_patient_and_adds_noise_in_proportion():
    vectors = torch.tensor([[3.0, 4], [0, 1], [math.nan, math.inf]])
    exact = curator_of(3, 0).total("centre", lambda cases: vectors[cases[0]], 2, bound=2)
    assert exact.tolist() == pytest.approx([1.2, 2.6])
    noisy = curator_of(0, 3).total("centre", None, 10_000, bound=2)
    assert noisy.std() == pytest.approx(6, rel=0.05)


def test_a_total_that_was_not_paid_for_is_never_given():
    curator = curator_of(0, 1)
    curator.total("centre", None, 1, 1)
    with pytest.raises(RuntimeError, match="paid for"):
        curator.total("centre", None, 1, 1)


def test_noise_is_gaussian_and_samples_are_poisson():
    drawn = noise.with_noise(torch.zeros(50_000), 2)
    assert stats.kstest(drawn, "norm", (0, 2)).pvalue > 1e-7
    sizes = [len(noise.poisson_sample(100, 0.2)) for _ in range(4000)]
    assert (np.mean(sizes), np.var(sizes)) == pytest.approx((20, 16), rel=0.15)


def test_the_accountant_is_never_below_the_exact_cost_of_gaussian_noise():
    """Balle and Wang 2018, Theorem 8: four totals at a deviation of 4 are one at 2."""

    def delta(epsilon):
        below = stats.norm.cdf([1 / 4 - 2 * epsilon, -1 / 4 - 2 * epsilon])
        return below[0] - math.exp(epsilon) * below[1] - 1e-6

    exact = optimize.brentq(delta, 0, 10)
    four = Mechanism(releases="centre", noise_multiplier=4, sample_rate=1, steps=4)
    assert exact <= accounting.epsilon_of([four], 1e-6) <= 1.1 * exact


@pytest.mark.parametrize(
    ("epsilon", "delta", "steps"), [(0.1, 1e-12, 1), (3, 1e-6, 60), (100, 1e-3, 100_000)]
)
def test_a_plan_spends_all_its_budget_and_no_more(epsilon, delta, steps):
    spent = accounting.epsilon_of(accounting.plan(epsilon, delta, steps).values(), delta)
    assert 0.99 * epsilon <= spent <= epsilon
