"""Whether numbers can be Hounsfield units. A decoder that goes wrong often raises no error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.imaging.grey import sample
from shared.imaging.limits import Unreadable

Hounsfield = NDArray[np.float32]

AIR = -1024
"""Anything lower is padding outside the scanner's circle."""
_DENSEST_BONE = 3500
_MOST_METAL = 0.03
_BONE = 700
_SOFT_TISSUE = 300
OFFSET_ADVICE = "give --hu-offset with what was added to them, often 1024 or 32768"


class Impossible(Unreadable):
    """No body has these densities."""


def rescale(stored: NDArray[Any], slope: float = 1, intercept: float = 0) -> Hounsfield:
    values = stored.astype(np.float32, order="C")
    if slope != 1:
        values *= slope
    values += intercept
    return values.clip(AIR, np.inf, out=values)


def check_slice(values: Hounsfield) -> None:
    few = np.ascontiguousarray(sample(values))
    if not np.isfinite(values).all():
        raise Unreadable("some of its pixels are not numbers")
    too_dense = _share(few > _DENSEST_BONE) > _MOST_METAL
    # With the intercept lost, air reads as water and flesh as bone.
    shifted = _share(few > _BONE) > 0.1 and _share((few > AIR) & (few < -_SOFT_TISSUE)) < 0.001
    if too_dense or shifted:
        raise Impossible(
            f"its Hounsfield units are impossible ({few.min():.0f} to {few.max():.0f})"
        )


def check_volume(maps: Hounsfield, *, stated: bool) -> None:
    """`stated` says that the file itself declares its values to be Hounsfield units."""
    if max(_share(np.abs(each) < _SOFT_TISSUE) for each in maps) < 0.01:
        raise Impossible("its Hounsfield units are impossible: nothing is as dense as flesh")
    if not stated and maps.min() > -_SOFT_TISSUE:
        raise Impossible("its Hounsfield units are impossible: nothing is as light as air")


def _share(mask: NDArray[np.bool_]) -> float:
    return np.count_nonzero(mask) / mask.size
