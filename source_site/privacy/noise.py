"""Randomness from the operating system's cryptographic generator. Nothing here can be seeded."""

import math
import os

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shared.metrics.arrays import Floats

_DRAWS_ADDED = 4


def _uniform(count: int) -> Floats:
    """Strictly between 0 and 1."""
    whole = np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(12)
    return np.asarray((whole + 0.5) / 2**52, np.float64)


def poisson_sample(count: int, rate: float) -> NDArray[np.intp]:
    """Take each of `count` things with probability `rate`, whatever happens to the others."""
    return np.flatnonzero(_uniform(count) < rate)


def with_noise(total: Tensor, deviation: float) -> Tensor:
    """Draws are summed, as in Opacus's secure mode, so that low bits cannot give one away."""
    draws = torch.special.ndtri(torch.from_numpy(_uniform(_DRAWS_ADDED * total.numel())))
    noise = draws.view(_DRAWS_ADDED, *total.shape).sum(dim=0) / math.sqrt(_DRAWS_ADDED)
    noisy: Tensor = total.double().cpu() + deviation * noise
    return noisy.to(total)
