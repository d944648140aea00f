"""Noise on what a model exports, sized to drown a typical patient's part in it.

A linear model of thousands of features remembers a few hundred patients, and weight decay only
makes it easier to imitate. A mean of those features is worse: whoever holds the scans can solve
for who is in it. This is a measured defence, not a guarantee.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from shared.bundle.fit import FitReference
from shared.compute.likeness import Spread
from shared.networks.network import Network
from shared.networks.tops import StandardisedNeck, WeightNormalisedHead
from source_site.training.fitting import Examples
from source_site.training.margins import margins_of, patient_means
from source_site.training.validation import Split

_MOST_CASES = 2000
_MOST_SHARE_OF_MARGIN = 0.5
_PULLS_IN_A_SPREAD = 1.5
_MOST_IN_A_SPREAD = 0.35


class Blur:
    def __init__(self, examples: Examples, parts: Split, seed: int) -> None:
        self._examples, self._parts = examples, parts
        # One seed gives one model, yet nobody who lacks the scans can take the noise out again.
        secret = hashlib.sha256(" ".join([str(seed), *examples.rows.digests]).encode())
        self._random = np.random.default_rng(int(secret.hexdigest(), 16))

    def standardisation(self, network: Network) -> None:
        """Before training, so that the weights are fitted to it."""
        if isinstance(neck := network.neck, StandardisedNeck):
            spread = self._spread(Spread(neck.mean, neck.scale))
            neck.mean, neck.scale = spread.mean, spread.scale

    def aggregates(self, reference: FitReference, spread: Spread) -> tuple[FitReference, Spread]:
        """Every scan lies a little further from a blurred mean, so the limit moves too."""
        limit = round(reference.novelty_limit + self._size_in(spread) ** 2, 2)
        return reference.model_copy(update={"novelty_limit": limit}), self._spread(spread)

    @torch.no_grad()
    def weights(self, network: Network, without_fold: Mapping[int, Network]) -> None:
        """The cross-validation models are blurred too, so that their scores stand for this one."""
        size = self._size_in_a_margin(without_fold)
        for model in (network, *without_fold.values()):
            neck, head = model.neck, model.head
            if isinstance(neck, StandardisedNeck) and isinstance(head, WeightNormalisedHead):
                # A margin compares two scores, and each sums inputs of variance 1.
                gain = (2 * neck.linear.in_features * head.magnitude.square().mean()).sqrt()
                neck.linear.weight += self._noise(neck.linear.weight) * size / gain

    def _size_in_a_margin(self, without_fold: Mapping[int, Network]) -> float:
        """A multiple of what training on a patient adds to their own margin.

        It stays below what would ruin the model. If that is too little, `export` finds the leak.
        """
        examples, folds = self._examples, self._parts.folds
        cases = np.arange(0, len(folds), -(-len(folds) // _MOST_CASES))
        scored = np.array([margins_of(model, examples, cases) for model in without_fold.values()])
        left_out = folds[cases] == np.array(list(without_fold))[:, None]
        unseen, seen = scored.mean(axis=0, where=left_out), scored.mean(axis=0, where=~left_out)
        pull = patient_means(seen - unseen, examples.patients[cases]).mean()
        bearable = _MOST_SHARE_OF_MARGIN * unseen.mean()
        return float(max(0, min(examples.recipe.blur * pull, bearable)))

    def _size_in(self, spread: Spread) -> float:
        """In standard deviations. A patient moves a mean by about √width over the patients."""
        patients = len(set(self._examples.patients[self._parts.members]))
        return float(
            min(_MOST_IN_A_SPREAD, _PULLS_IN_A_SPREAD * len(spread.mean) ** 0.5 / patients)
        )

    def _spread(self, spread: Spread) -> Spread:
        size = self._size_in(spread)
        # The added size² keeps the mean squared distance as it was.
        stretch = (size * self._noise(spread.scale) + size**2).exp()
        shift = size * self._noise(spread.mean)
        return Spread(spread.mean + shift * spread.scale, spread.scale * stretch)

    def _noise(self, like: Tensor) -> Tensor:
        return torch.from_numpy(self._random.standard_normal(like.shape)).to(like)
