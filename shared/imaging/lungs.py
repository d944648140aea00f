"""Which slices of a CT hold lung, and whether the lungs are all there."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shared.imaging.hounsfield import Hounsfield

_AERATED_BELOW = -400
_GAS_BELOW = -960
_LEAST_SHARE_OF_BODY = 0.1
# These two are shares of the largest lung area. The windpipe alone stays under the first.
_TRACE = 0.04
_CUT_OFF = 1 / 3
_CUT_AT_SIDE = 0.3
_LONGEST_AIRLESS_MM = 40
_ABOVE_MM, _BELOW_MM = 10, 25


@dataclass(frozen=True)
class Lungs:
    slices: range
    concern: str = ""


def find_lungs(maps: Hounsfield, positions: NDArray[np.float64]) -> Lungs:
    """Take coarse slices from head to foot. Without lung, every slice is kept, for review."""
    air, textured, body, at_edge = np.array([_areas(each) for each in maps]).T
    if air.max() <= _LEAST_SHARE_OF_BODY * body[air.argmax()]:
        return Lungs(range(len(maps)), "little or no aerated lung is visible")
    # Bowel gas is emptier than lung. In severe emphysema so is the lung, and all air counts.
    area = textured if textured.max() > air.max() / 3 else air
    holding = np.flatnonzero(area > _TRACE * area.max())
    # Consolidation can fill whole slices, so a short airless stretch does not end the lungs.
    breaks = (np.diff(holding) > 1) & (-np.diff(positions[holding]) > _LONGEST_AIRLESS_MM)
    runs = np.split(holding, np.flatnonzero(breaks) + 1)
    kept = np.concatenate([run for run in runs if area[run].max() > _CUT_OFF * area.max()])
    # The margins take in a consolidated tip, and the thin recess behind the diaphragm.
    near = (positions <= positions[kept[0]] + _ABOVE_MM) & (
        positions >= positions[kept[-1]] - _BELOW_MM
    )
    ends = [max(kept[0] - 1, 0), min(kept[-1] + 1, len(maps) - 1), *np.flatnonzero(near)]
    cuts = {
        "top": len(maps) > 1 and area[0] > _CUT_OFF * area.max(),
        "bottom": len(maps) > 1 and area[-1] > _CUT_OFF * area.max(),
        "side": at_edge[kept].max() > _CUT_AT_SIDE * maps.shape[1],
    }
    where = " and ".join(name for name, cut in cuts.items() if cut)
    return Lungs(range(min(ends), max(ends) + 1), where and f"the lungs are cut off at the {where}")


def _areas(values: Hounsfield) -> tuple[int, ...]:
    """In pixels: air in the body, what of it is not pure gas, the body, and lung at the edge."""
    tissue = values > _AERATED_BELOW
    parts, count = ndimage.label(tissue)
    if not count:
        return 0, 0, 0, 0
    # The couch is a part of its own, and a small one.
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    body = (sizes > sizes.max() / 3)[parts]
    seen = np.logical_or.accumulate
    # A tight field of view cuts the ribs away, so one side may be open.
    air = ~tissue & seen(body) & seen(body[::-1])[::-1]
    air &= seen(body, axis=1) | seen(body[:, ::-1], axis=1)[:, ::-1]
    # At its rim any gas blurs into lung's density.
    core = air[1:-1, 1:-1] & air[:-2, 1:-1] & air[2:, 1:-1] & air[1:-1, :-2] & air[1:-1, 2:]
    textured = core & (values[1:-1, 1:-1] > _GAS_BELOW)
    at_edge = textured[:, [0, -1]]
    return tuple(int(np.count_nonzero(mask)) for mask in (air, textured, body, at_edge))
