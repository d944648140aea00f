"""What a private run may release, and at what cost. None of it depends on any patient."""

import math
import warnings
from collections.abc import Iterable, Mapping

from opacus.accountants import RDPAccountant
from scipy.optimize import brentq

from shared.bundle.privacy import Mechanism, Release

SAMPLE_RATE = 0.5
STEPS = 60

# Fewer than Opacus's own, which are slow to search and gain under a hundredth of ε.
_ORDERS = [1.5, 2.5, 3.5, 4.5, *range(2, 25), 28, 32, 40, 50, 63, 90, 128, 256, 512]
_STATISTICS: dict[Release, tuple[float, int]] = {
    "class counts": (0.02, 1),
    "radius": (0.025, 5),
    "centre": (0.16, 2),
    "scale": (0.02, 1),
}
"""Each one's rough share of the budget, and how often it is asked for. The weights get the rest."""
_STATISTICS_WHEN_GOING_ON: dict[Release, tuple[float, int]] = {
    "class counts": (0.02, 1),
    "radius": (0.01, 2),
}

Plan = Mapping[Release, Mechanism]


def epsilon_of(mechanisms: Iterable[Mechanism], delta: float) -> float:
    """Rounded up to three decimals."""
    return math.ceil(1000 * _epsilon(mechanisms, delta)) / 1000


def plan(epsilon: float, delta: float, steps: int, *, afresh: bool = True) -> Plan:
    """The least noise that keeps to `epsilon`. A run that goes on from another keeps its centre."""
    statistics = _STATISTICS if afresh else _STATISTICS_WHEN_GOING_ON
    rest = 1 - sum(share for share, _ in statistics.values())
    asked: dict[Release, tuple[float, int, float]] = {
        name: (share, times, 1) for name, (share, times) in statistics.items()
    }
    asked["weights"] = rest, steps, SAMPLE_RATE

    def planned(log_noise: float) -> Plan:
        return {
            name: Mechanism(
                releases=name,
                noise_multiplier=round(math.exp(log_noise) * rate * math.sqrt(times / share), 5),
                sample_rate=rate,
                steps=times,
            )
            for name, (share, times, rate) in asked.items()
        }

    def excess(log_noise: float) -> float:
        return math.log(max(1e-9, _epsilon(planned(log_noise).values(), delta)) / epsilon)

    tolerance = 1e-4
    return planned(brentq(excess, -3, 8, xtol=tolerance) + 3 * tolerance)


def _epsilon(mechanisms: Iterable[Mechanism], delta: float) -> float:
    accountant = RDPAccountant()
    accountant.history = [(it.noise_multiplier, it.sample_rate, it.steps) for it in mechanisms]
    with warnings.catch_warnings():
        # Any order gives a valid bound, even where it is the last one tried.
        warnings.filterwarnings("ignore", "Optimal order")
        return float(accountant.get_epsilon(delta, alphas=_ORDERS))
