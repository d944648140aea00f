"""How alike scans are, judged by the backbone's summaries. The fit check rests on this."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shared.networks.network import Network

MOST_COMPARED = 1000
"""The most cases whose discord is measured together."""

_COMPONENTS = 128
_CASES_AT_ONCE = 2048


@dataclass(frozen=True)
class Spread:
    """The mean and standard deviation of each of a summary's values."""

    mean: Tensor
    scale: Tensor

    @classmethod
    def of(cls, summaries: Tensor, weights: Tensor | None = None) -> Self:
        weights = torch.ones(len(summaries)) if weights is None else weights
        shares = (weights / weights.sum()).float().split(_CASES_AT_ONCE)
        parts = list(zip(shares, summaries.split(_CASES_AT_ONCE), strict=True))
        mean = torch.stack([share @ part.float() for share, part in parts]).sum(dim=0)
        squares = [share @ (part.float() - mean).square() for share, part in parts]
        deviation = torch.stack(squares).sum(dim=0).sqrt()
        # A value that hardly varies here must not dominate at a site where it does.
        return cls(mean, deviation.clamp(min=max(1e-4, 0.2 * deviation.median().item())))

    def standardised(self, summaries: Tensor) -> Tensor:
        return (summaries.float() - self.mean) / self.scale

    def distances(self, summaries: Tensor, values: list[int] | slice = slice(None)) -> Tensor:
        """About 1 for a typical scan."""
        parts = summaries.split(_CASES_AT_ONCE)
        return torch.cat(
            [self.standardised(part)[:, values].square().mean(dim=1) for part in parts]
        )


def principal_axes(centred: Tensor) -> Tensor:
    """The directions in which these cases differ most, scaled to a total variance of 1."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, sizes, axes = torch.svd_lowrank(centred, q=min(_COMPONENTS, *centred.shape), niter=3)
    scaled: Tensor = axes * len(centred) ** 0.5 / sizes.norm().clamp(min=1e-6)
    return scaled


def embed(summaries: Tensor, scale: Tensor) -> Tensor:
    """Place cases among each other. Centring takes out what their scanner adds to them all."""
    centred = summaries.float() / scale
    centred -= centred.mean(dim=0)
    return centred @ principal_axes(centred)


def nearest(places: Tensor) -> Tensor:
    """The indices of each case's look-alikes: from three, at a small site, to ten."""
    count = min(len(places) - 1, int(np.clip(round(len(places) ** 0.5 / 2), 3, 10)))
    unit, found = functional.normalize(places), []
    for start in range(0, len(unit), _CASES_AT_ONCE):
        similarity = unit[start : start + _CASES_AT_ONCE] @ unit.T
        similarity.diagonal(start).fill_(-2)
        found.append(similarity.topk(count).indices)
    return torch.cat(found)


def discord(summaries: Tensor, scale: Tensor, predicted: Tensor) -> float:
    """How often look-alikes get different classes: 0 is never, and 1 as often as by chance."""
    stride = -(-len(predicted) // MOST_COMPARED)
    summaries, predicted = summaries[::stride], predicted[::stride]
    by_chance = 1 - (predicted.bincount() / len(predicted)).square().sum().item()
    differing = predicted[nearest(embed(summaries, scale))] != predicted[:, None]
    return differing.float().mean().item() / by_chance if by_chance else 0.0


@torch.no_grad()
def agreement(network: Network, summaries: Tensor) -> float | None:
    """Whether two halves of the evidence tell one story. Capsules cannot be split so."""
    if network.spec.neck == "capsules":
        return None
    inputs = summaries[:: -(-len(summaries) // MOST_COMPARED)].float().to(network.device)
    peaks, half = network.spec.peaks, torch.zeros(inputs.shape[1], dtype=torch.bool)
    half[peaks if len(peaks) < len(half) else slice(len(half) // 2)] = True
    stories = []
    for kept in (half, ~half):
        scores = network.head(network.neck(inputs.where(kept.to(inputs.device), inputs.mean(0))))
        scores = scores - scores.mean(dim=0)
        stories.append((scores - scores.mean(dim=1, keepdim=True)).flatten())
    return functional.cosine_similarity(stories[0], stories[1], dim=0).item()
