"""Noise on what a model exports, sized to drown a typical patient's part in it.

A linear model of thousands of features remembers a few hundred patients, and weight decay only
makes it easier to imitate. A mean of those features is worse: whoever holds the scans can solve
for who is in it. This is a measured defence, not a guarantee.
"""

import hashlib
import json
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shared.bundle.fit import FitReference
from shared.compute.likeness import Spread, principal_axes
from shared.networks.network import Network
from source_site.training.distilling import distil
from source_site.training.fitting import Examples
from source_site.training.linear_map import map_of, set_map, set_spread, spread_of
from source_site.training.margins import margins_of, patient_means
from source_site.training.validation import Split

_MOST_CASES = 2000
_SPARED_AXES = 24
_MOST_SHARE_OF_MARGIN = 0.5
_PULLS_IN_A_SPREAD = 1.5
_MOST_IN_A_SPREAD = 0.35


class Blur:
    def __init__(self, examples: Examples, parts: Split, seed: int) -> None:
        self._examples, self._parts = examples, parts
        # One seed gives one model, yet nobody who lacks the scans can take the noise out again.
        # Models that differ get different noise, or their difference would have none.
        inputs = [seed, examples.rows.digests, examples.truth.tolist()]
        secret = hashlib.sha256(
            json.dumps([*inputs, examples.recipe.schedule.model_dump()]).encode()
        )
        self._random = np.random.default_rng(int(secret.hexdigest(), 16))

    def standardisation(self, network: Network) -> None:
        """Before training, so that the weights are fitted to it."""
        set_spread(network, self._spread(spread_of(network)))

    def aggregates(self, reference: FitReference, spread: Spread) -> tuple[FitReference, Spread]:
        """Every scan lies a little further from a blurred mean, so the limit moves too."""
        limit = round(reference.novelty_limit + self._size_in(spread) ** 2, 2)
        return reference.model_copy(update={"novelty_limit": limit}), self._spread(spread)

    def weights(self, network: Network, without_fold: Mapping[int, Network]) -> Tensor:
        """Return a distilled and blurred linear map to take the place of `network`'s.

        The cross-validation models get the same noise, so that their scores stand for it.
        """
        weights, inputs = distil(network, without_fold, self._examples, self._parts)
        centre = inputs.mean(dim=0)
        # Scanners differ along the main axes, where noise would bias a whole site's classes.
        axes = functional.normalize(principal_axes(inputs - centre)[:, :_SPARED_AXES], dim=0)
        noise = self._noise(weights[:, :-1])
        noise -= noise @ axes @ axes.T
        # A margin compares two scores.
        in_a_margin = 2**0.5 * ((inputs - centre) @ noise.T).std().clamp(min=1e-3)
        needed, bearable = self._sizes_in_a_margin(without_fold)
        noise *= min(needed, bearable) / in_a_margin
        # Where the noise would ruin the model, what it must drown is made smaller instead.
        dropped = 1 - bearable / needed if needed > bearable else 0

        def blurred(linear_map: Tensor) -> Tensor:
            slopes = linear_map[:, :-1]
            change = noise - dropped * (slopes - slopes @ axes @ axes.T)
            return linear_map + torch.column_stack([change, -change @ centre])

        for model in without_fold.values():
            set_map(model, blurred(map_of(model)))
        return blurred(weights)

    def _sizes_in_a_margin(self, without_fold: Mapping[int, Network]) -> tuple[float, float]:
        """A multiple of what training adds to a patient's own margin, and what the model bears."""
        examples, folds = self._examples, self._parts.folds
        cases = self._parts.members[:: -(-len(self._parts.members) // _MOST_CASES)]
        scored = np.array([margins_of(model, examples, cases) for model in without_fold.values()])
        left_out = folds[cases] == np.array(list(without_fold))[:, None]
        unseen, seen = scored.mean(axis=0, where=left_out), scored.mean(axis=0, where=~left_out)
        pull = patient_means(seen - unseen, examples.patients[cases]).mean()
        bearable = _MOST_SHARE_OF_MARGIN * unseen.mean()
        return float(max(0, examples.recipe.blur * pull)), float(max(0, bearable))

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
