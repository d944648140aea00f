"""Distances along a series. Positions are in millimetres, and fall from head to foot."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

SLAB_MM = 5.0
_ROUNDING_MM = 0.05
_GAP = 1.5


def usual_step(positions: Sequence[float]) -> float:
    return median_low([upper - lower for upper, lower in pairwise(positions)] or [SLAB_MM])


def gaps(positions: Sequence[float]) -> list[int]:
    """The slices below which at least one is missing."""
    widest = _GAP * usual_step(positions)
    return [at for at, (upper, lower) in enumerate(pairwise(positions)) if upper - lower > widest]


def slabs(positions: Sequence[float]) -> list[range]:
    """Gather thin slices into slabs of at most 5 mm. Thicker ones stay by themselves."""
    reach = SLAB_MM - usual_step(positions) + _ROUNDING_MM
    starts = [0]
    for at in range(1, len(positions)):
        if positions[starts[-1]] - positions[at] > reach:
            starts.append(at)
    return [range(start, stop) for start, stop in pairwise([*starts, len(positions)])]
