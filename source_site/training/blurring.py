"""Noise on the neck's weights, sized to drown a typical patient's pull on their own score.

A linear model of thousands of features remembers a few hundred patients, and weight decay only
makes it easier to imitate. This is a measured defence, not a guarantee.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch

from shared.metrics.arrays import Integers
from shared.networks.network import Network
from shared.networks.tops import StandardisedNeck, WeightNormalisedHead
from source_site.training.fitting import Examples
from source_site.training.margins import margins_of, patient_means

_MOST_CASES = 2000
_MOST_SHARE_OF_MARGIN = 0.5


def blur_size(
    without_fold: Mapping[int, Network], examples: Examples, folds: Integers, pulls: float
) -> float:
    """The noise's deviation in a margin: `pulls` times what training on a patient adds to theirs.

    It stays below what would ruin the model. If that is too little, `export` finds the leak.
    """
    cases = np.arange(0, len(folds), -(-len(folds) // _MOST_CASES))
    scored = np.array([margins_of(model, examples, cases) for model in without_fold.values()])
    left_out = folds[cases] == np.array(list(without_fold))[:, None]
    unseen, seen = scored.mean(axis=0, where=left_out), scored.mean(axis=0, where=~left_out)
    pull = patient_means(seen - unseen, examples.patients[cases]).mean()
    return float(max(0, min(pulls * pull, _MOST_SHARE_OF_MARGIN * unseen.mean())))


def secret_noise(examples: Examples, seed: int) -> np.random.Generator:
    """One seed gives one model, yet nobody who lacks the scans can take the noise out again."""
    secret = hashlib.sha256(" ".join([str(seed), *examples.rows.digests]).encode())
    return np.random.default_rng(int(secret.hexdigest(), 16))


@torch.no_grad()
def blur(network: Network, size: float, random: np.random.Generator) -> None:
    neck, head = network.neck, network.head
    if isinstance(neck, StandardisedNeck) and isinstance(head, WeightNormalisedHead):
        weight = neck.linear.weight
        # A margin compares two scores, and each sums inputs of variance 1.
        gain = (2 * neck.linear.in_features * head.magnitude.square().mean()).sqrt()
        noise = torch.from_numpy(random.standard_normal(weight.shape, np.float32))
        weight += noise.to(weight.device) * size / gain
