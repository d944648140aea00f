"""Class counts, centre and scale, each from a public guess and a few noisy sums."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from shared.compute.likeness import Spread
from source_site.training.fitting import Examples, Indices
from source_site.training.private.curator import Curator

Summaries = Callable[[Indices], Tensor]
"""From a patient's cases to some of their rows."""

_MOST_SLICES = 8
_WIDEST_LOG_RADIUS = 1.5
_DOUBT_IN_SCALE = 0.4
_WIDEST_EXCESS = 1
_EXCESSES_IN_A_TAIL = 7
"""For a normal variable, 7 times the mean positive part is 2.8 standard deviations."""
_LEAST_NOVELTY_LIMIT = 1.45


def class_shares(truth: Tensor, classes: int) -> Tensor:
    return truth.bincount(minlength=classes) / len(truth)


def class_counts(curator: Curator, truth: Tensor, classes: int) -> Tensor:
    """In patients. A count is never taken to be smaller than its noise."""
    counts = curator.total("class counts", lambda it: class_shares(truth[it], classes), classes, 1)
    return counts.clamp(min=max(1, curator.deviation("class counts")))


def some_slices(examples: Examples) -> Summaries:
    def of_patient(cases: Indices) -> Tensor:
        each = (rows for view in examples.views for rows in examples.rows.each(cases, view))
        return torch.cat([rows[:: -(-len(rows) // _MOST_SLICES)] for rows in each]).float()

    return of_patient


def private_spread(curator: Curator, rows: Summaries, guess: Spread, patients: float) -> Spread:
    """Each round starts nearer the centre, so it can clip more tightly and needs less noise."""
    spread = guess
    for _ in range(2):
        spread = _recentred(curator, rows, resized(curator, rows, spread, patients), patients)
    return _reshaped(curator, rows, resized(curator, rows, spread, patients), patients)


def resized(
    curator: Curator,
    rows: Summaries,
    spread: Spread,
    patients: float,
    values: list[int] | slice = slice(None),
) -> Spread:
    """Stretch the scale until a typical scan is at a distance of 1."""

    def log_radius(cases: Indices) -> Tensor:
        return spread.distances(rows(cases), values).log().mean()[None] / 2

    bound = _WIDEST_LOG_RADIUS
    found = curator.total("radius", log_radius, 1, bound) / patients
    found *= _trust(1, bound * curator.deviation("radius") / patients)
    return Spread(spread.mean, spread.scale * found.clamp(-bound, bound).exp())


def novelty_limit(
    curator: Curator, rows: Summaries, spread: Spread, patients: float, values: list[int]
) -> float:
    """A noisy percentile would be useless, so the tail is inferred from a mean."""

    def excess(cases: Indices) -> Tensor:
        return spread.distances(rows(cases), values).log().relu().mean()[None]

    found = curator.total("radius", excess, 1, _WIDEST_EXCESS).item() / patients
    found *= _trust(0.1, _WIDEST_EXCESS * curator.deviation("radius") / patients)
    tail = math.exp(_EXCESSES_IN_A_TAIL * min(found, _WIDEST_EXCESS))
    return round(max(_LEAST_NOVELTY_LIMIT, tail), 2)


def _recentred(curator: Curator, rows: Summaries, spread: Spread, patients: float) -> Spread:
    def offset(cases: Indices) -> Tensor:
        return spread.standardised(rows(cases)).mean(dim=0)

    width = len(spread.mean)
    found = curator.total("centre", offset, width, math.sqrt(width)) / patients
    noise = math.sqrt(width) * curator.deviation("centre") / patients
    signal = (found.square().mean() - noise**2).clamp(0, 1).sqrt().item()
    return Spread(spread.mean + _trust(signal, noise) * found * spread.scale, spread.scale)


def _reshaped(curator: Curator, rows: Summaries, spread: Spread, patients: float) -> Spread:
    def excess(cases: Indices) -> Tensor:
        sizes = spread.standardised(rows(cases)).abs().mean(dim=0)
        return sizes / sizes.mean() - 1

    width = len(spread.mean)
    found = curator.total("scale", excess, width, math.sqrt(width)) / patients
    found *= _trust(_DOUBT_IN_SCALE, math.sqrt(width) * curator.deviation("scale") / patients)
    return Spread(spread.mean, spread.scale * (1 + found).clamp(min=0.5))


def _trust(signal: float, noise: float) -> float:
    """How far to move from a guess towards a noisy measurement, given the deviation of each."""
    return signal**2 / (signal**2 + noise**2)
