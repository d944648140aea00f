"""From a CT volume in any format to the windowed slabs that hold lung."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.bundle.manifest import Preprocessing
from shared.imaging.cases import Pixels
from shared.imaging.grey import Grey, shrink_factor, window
from shared.imaging.hounsfield import Hounsfield, check_slice, check_volume, rescale
from shared.imaging.limits import Unreadable, reason_for
from shared.imaging.preprocessing import prepare
from shared.imaging.spacing import gaps, slabs, usual_step

_MAP_SIDE = 64
_WIDEST_STEP_MM = 10.5


@dataclass(frozen=True)
class Volume:
    """Upright axial slices from head to foot, read one at a time."""

    read: Callable[[int], Hounsfield]
    positions: Sequence[float]
    names: Sequence[str]
    frames: Sequence[int]
    """Each slice's place within its file."""
    thickness: float | None = None
    dicom: bool = False
    rescaled: bool = False
    """Whether the header says how stored values become Hounsfield units."""
    concern: str = ""


def from_array(stored: NDArray[Any], step: float) -> Volume:
    places = range(len(stored))
    return Volume(
        lambda at: rescale(stored[at]),
        [-at * step for at in places],
        [f"slice {at + 1}" for at in places],
        places,
    )


def lung_window(values: Hounsfield, preprocessing: Preprocessing) -> Grey:
    centre, half = preprocessing.window_centre, preprocessing.window_width / 2
    return window(values, centre - half, centre + half)


def shrink_slice(values: Hounsfield, size: int | None) -> Hounsfield:
    """Average blocks of pixels, halving as often as `size` allows."""
    for _ in range(shrink_factor(values.shape, size).bit_length() - 1):
        rows = values[:-1:2] + values[1::2]
        values = rows[:, :-1:2] + rows[:, 1::2]
        values *= 0.25
    return values


def lung_slabs(volume: Volume, preprocessing: Preprocessing) -> Pixels:
    from shared.imaging.lungs import find_lungs

    groups = slabs(volume.positions)
    greys, maps, blank = [], [], []
    for group in groups:
        slices = [_read(volume, at, preprocessing.size) for at in group]
        blank += [bool(values.min() == values.max()) for values in slices]
        mean = slices[0] if len(slices) == 1 else np.mean(slices, axis=0)
        greys.append(lung_window(mean, preprocessing))
        maps.append(shrink_slice(mean, _MAP_SIDE))
    _check_none_lost(volume, blank)
    coarse = np.stack(maps)
    check_volume(coarse, stated=volume.rescaled)

    middles = [group[len(group) // 2] for group in groups]
    lungs = find_lungs(coarse, np.array(volume.positions)[middles])
    span = range(groups[lungs.slices[0]].start, groups[lungs.slices[-1]].stop)
    concerns = [volume.concern, _missing(volume, span), lungs.concern]
    return Pixels(
        np.stack([prepare(greys[at], preprocessing) for at in lungs.slices]),
        tuple(_name(volume, groups[at]) for at in lungs.slices),
        "; ".join(filter(None, concerns)),
        tuple(middles[at] for at in lungs.slices),
    )


def _read(volume: Volume, at: int, size: int) -> Hounsfield:
    try:
        values = shrink_slice(volume.read(at), size)
        check_slice(values)
    except Exception as error:
        if len(volume.names) == 1:
            raise
        kind = type(error) if isinstance(error, Unreadable) else Unreadable
        raise kind(f"{volume.names[at]}: {reason_for(error)}") from None
    return values


def _check_none_lost(volume: Volume, blank: list[bool]) -> None:
    """Tools pad a volume with empty slices at its ends, but no scanner writes one."""
    if all(blank):
        raise Unreadable("the image is blank")
    start, stop = blank.index(False), len(blank) - blank[::-1].index(False)
    for at in range(len(blank)) if volume.dicom else range(start, stop):
        if blank[at]:
            raise Unreadable(f"{volume.names[at]} is blank")


def _missing(volume: Volume, span: range) -> str:
    positions, step = volume.positions, usual_step(volume.positions)
    if len(positions) == 1:
        return "there is only one slice, so most of the lungs are unseen"
    for at in gaps(positions):
        if span.start - 1 <= at < span.stop:
            distance = positions[at] - positions[at + 1]
            return f"slices are missing: a gap of {distance:.3g} mm follows {volume.names[at]}"
    if step > max(_WIDEST_STEP_MM, 1.5 * (volume.thickness or step)):
        return f"there are gaps throughout: the slices lie {step:.3g} mm apart"
    return ""


def _name(volume: Volume, group: range) -> str:
    first, last = volume.names[group[0]], volume.names[group[-1]]
    if first == last:
        return first
    words, _, count = last.rpartition(" ")
    return f"{first}–{count if first.startswith(words) else last}"
