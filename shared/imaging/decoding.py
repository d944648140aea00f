"""From a case's source to its pixels. Libraries are imported only for the formats that are met."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shared.bundle.manifest import Preprocessing
from shared.imaging import hounsfield, volumes
from shared.imaging.cases import Pixels
from shared.imaging.grey import Grey, check_not_blank, shrink, stretch
from shared.imaging.limits import Unreadable
from shared.imaging.plain import read_image
from shared.imaging.preprocessing import prepare
from shared.imaging.sources import Source
from shared.imaging.spacing import SLAB_MM


def decode(files: Sequence[Path], source: Source, preprocessing: Preprocessing) -> Pixels:
    if volume := _volume(files, source, preprocessing):
        try:
            return volumes.lung_slabs(volume, preprocessing)
        except hounsfield.Impossible as error:
            if source.kind != "nifti":
                raise
            raise Unreadable(f"{error}; if they are shifted, {hounsfield.OFFSET_ADVICE}") from None
    grey = _picture(files, source, preprocessing, preprocessing.size)
    check_not_blank(grey)
    name = source.planes[0].name if source.planes else files[0].name if files else "image"
    return Pixels(prepare(grey, preprocessing)[None], (name,), source.concern)


def decode_original(
    files: Sequence[Path], source: Source, preprocessing: Preprocessing, at: int
) -> tuple[Grey, int]:
    """One image at its full size, and its frame within its file."""
    if volume := _volume(files, source, preprocessing):
        return volumes.lung_window(volume.read(at), preprocessing), volume.frames[at]
    frame = source.planes[0].frame if source.planes else 0
    return _picture(files, source, preprocessing, None), frame


def _volume(
    files: Sequence[Path], source: Source, preprocessing: Preprocessing
) -> volumes.Volume | None:
    if source.kind == "nifti":
        from shared.imaging import nifti

        return nifti.read_volume(files[0], source.hu_offset)
    if source.kind == "dicom" and preprocessing.modality == "ct":
        from shared.imaging.dicom.pixels import read_volume

        return read_volume(files, source)
    if source.array is not None and source.array.ndim == 3:
        return volumes.from_array(source.array, source.thickness or SLAB_MM)
    return None


def _picture(
    files: Sequence[Path], source: Source, preprocessing: Preprocessing, size: int | None
) -> Grey:
    if source.kind == "dicom":
        from shared.imaging.dicom.pixels import read_radiograph

        return shrink(read_radiograph(files[0], source.planes[0]), size)
    values = read_image(files[0], size) if source.array is None else source.array
    if values.dtype == np.uint8 or preprocessing.modality != "ct":
        return shrink(stretch(values), size)
    return volumes.lung_window(_lone_slice(values, source.hu_offset, size), preprocessing)


def _lone_slice(
    stored: NDArray[Any], offset: int | None, size: int | None
) -> hounsfield.Hounsfield:
    if stored.min() == stored.max():
        raise Unreadable("the image is blank")
    if stored.min() < -500:
        # Air is already where it belongs.
        offset = 0
    if offset is None:
        raise Unreadable(f"it does not state its Hounsfield units: {hounsfield.OFFSET_ADVICE}")
    values = volumes.shrink_slice(hounsfield.rescale(stored, intercept=-offset), size)
    try:
        hounsfield.check_slice(values)
        hounsfield.check_volume(values[None], stated=False)
    except Unreadable as error:
        raise Unreadable(f"with an offset of {offset}, {error}") from None
    return values
