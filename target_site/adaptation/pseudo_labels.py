"""Guesses at each case's class, from the model and from how the site's scans lie together."""

import torch
from torch import Tensor
from torch.nn import functional

from shared.compute.likeness import nearest

FEWEST_TO_OUTVOTE = 25
"""A class with fewer cases has no neighbourhood of its own, so the source's word on it stands."""

_TYPICAL_MARGIN = 4
_ROUNDS = 6
_SPREADING = 0.85
_SPREADING_STEPS = 25
_SOURCE_SHARE = 0.3
_SURE = 0.95
_RIDGE = 5e-3
_RIDGE_SHARPNESS = 8
_MOST_SHRINKING = 3.5


def by_centroids(features: Tensor, probabilities: Tensor) -> Tensor:
    """SHOT's labels, one-hot: the nearest soft centroid by cosine, then the nearest hard one."""
    unit = functional.normalize(functional.pad(features, (0, 1), value=1))
    weights = probabilities
    for _ in range(2):
        similarity = unit @ functional.normalize(weights.T @ unit).T
        similarity[:, weights.sum(dim=0) == 0] = -torch.inf
        weights = functional.one_hot(similarity.argmax(dim=1), probabilities.shape[1]).float()
    return weights


def by_neighbours(places: Tensor, scores: Tensor) -> Tensor:
    """Soft labels that follow the site's own clusters, and assume nothing of its class mix.

    The source's probabilities spread among look-alikes. A linear fit to all the other cases then
    labels each one, so that no mistake confirms itself.
    """
    best, second = scores.topk(2).values.T
    # Another scanner shrinks all scores, so sureness is judged against this site's own.
    probabilities = (scores * _TYPICAL_MARGIN / (best - second).median().clamp(min=1e-6)).softmax(1)
    neighbours, labels = nearest(places), probabilities
    said = probabilities.argmax(dim=1)
    for _ in range(_ROUNDS):
        sure = (probabilities.amax(dim=1) > _SURE) & (labels.argmax(dim=1) == said)
        voted = torch.where(sure, said, spread(labels, neighbours).argmax(dim=1))
        fitted = _fitted_by_the_others(places, voted, probabilities.shape[1])
        labels = torch.lerp(
            (_RIDGE_SHARPNESS * fitted).softmax(dim=1), probabilities, _SOURCE_SHARE
        )
    before, after = (
        it.argmax(dim=1).bincount(minlength=it.shape[1]) for it in (probabilities, labels)
    )
    thin = (after < FEWEST_TO_OUTVOTE) | (after * _MOST_SHRINKING < before)
    return torch.where(thin[said, None], probabilities, labels)


def spread(values: Tensor, neighbours: Tensor) -> Tensor:
    """Label propagation, with links that run both ways."""
    starts = torch.arange(len(neighbours)).repeat_interleave(neighbours.shape[1])
    starts, ends = (
        torch.cat([starts, neighbours.flatten()]),
        torch.cat([neighbours.flatten(), starts]),
    )
    links, spread_values = starts.bincount()[:, None], values
    for _ in range(_SPREADING_STEPS):
        around = torch.zeros_like(values).index_add_(0, starts, spread_values[ends]) / links
        spread_values = torch.lerp(values, around, _SPREADING)
    return spread_values


def _fitted_by_the_others(places: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Leave-one-out ridge regression, in closed form."""
    weights = labels.bincount()[labels] ** -0.5
    weights = (weights / weights.sum())[:, None]
    inputs, wanted = functional.pad(places, (0, 1), value=3), functional.one_hot(labels, classes)
    gram = inputs.T @ (weights * inputs) + _RIDGE * torch.eye(inputs.shape[1])
    influence: Tensor = torch.linalg.solve(gram, (weights * inputs).T)
    own = (inputs * influence.T).sum(dim=1, keepdim=True)
    return (inputs @ (influence @ wanted.float()) - own * wanted) / (1 - own)
