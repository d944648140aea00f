"""The only way to a statistic of the patients: a clipped and noisy sum that was planned for."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from shared.bundle.privacy import Release
from shared.metrics.arrays import numbered
from source_site.privacy.accounting import Plan
from source_site.privacy.noise import with_noise
from source_site.training.fitting import Examples, Indices


def by_patient(examples: Examples, cases: Indices) -> list[Indices]:
    owner = numbered(examples.patients[cases])
    ends = np.bincount(owner).cumsum()
    return np.split(cases[owner.argsort(kind="stable")], ends)[:-1]


class Curator:
    def __init__(self, patients: list[Indices], plan: Plan) -> None:
        self._patients, self._plan = patients, plan
        self._asked: Counter[Release] = Counter()

    def deviation(self, release: Release) -> float:
        """Of the noise in each value of a total whose bound is 1."""
        return self._plan[release].noise_multiplier

    def total(
        self, release: Release, of_patient: Callable[[Indices], Tensor], size: int, bound: float
    ) -> Tensor:
        """Sum a vector of each patient's cases, cut to a length of at most `bound`."""
        self._asked[release] += 1
        if self._asked[release] > self._plan[release].steps:
            raise RuntimeError(f"the {release} was asked for more often than is paid for")
        total = torch.zeros(size, dtype=torch.float64)
        for cases in self._patients:
            own = of_patient(cases).double().nan_to_num(0, 0, 0)
            total += own * (bound / own.norm().clamp(min=bound))
        return with_noise(total, self.deviation(release) * bound).float()
