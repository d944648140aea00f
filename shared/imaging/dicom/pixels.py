"""DICOM pixels: Hounsfield units for CT, and the picture as it is shown for X-ray."""

import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import encaps, uid
from pydicom.dataset import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi
from pydicom.pixels.utils import pixel_array

from shared.imaging.dicom.file import item, number, open_header, open_whole, text
from shared.imaging.grey import Grey, sample, stretch, value_range, window
from shared.imaging.hounsfield import AIR, Hounsfield, rescale
from shared.imaging.limits import Unreadable, check_size
from shared.imaging.sources import Layout, Plane, Source
from shared.imaging.volumes import Volume

_ROWS_AT_ONCE = 32


def read_volume(files: Sequence[Path], source: Source) -> Volume:
    planes = source.planes
    opened = lru_cache(maxsize=1)(open_whole)

    def read(at: int) -> Hounsfield:
        plane = planes[at]
        path, slope, intercept = files[plane.file], plane.slope, plane.intercept
        if plane.layout:
            stored = _read_raw(path, plane.layout)
        else:
            stored = _decode(opened(path), plane.frame)
            if "ModalityLUTSequence" in opened(path):
                return rescale(plane.turn.apply(apply_modality_lut(stored, opened(path))))
        stored = plane.turn.apply(stored)
        values = rescale(stored, slope, intercept)
        if plane.padding and plane.padding[1] * slope + intercept > AIR:
            values[_border(stored, plane.padding)] = AIR
        return values

    return Volume(
        read,
        [plane.position or 0.0 for plane in planes],
        [plane.name for plane in planes],
        [plane.frame for plane in planes],
        source.thickness,
        dicom=True,
        rescaled=bool(planes[0].intercept),
        concern=source.concern,
    )


def read_radiograph(path: Path, plane: Plane) -> Grey:
    if plane.layout:
        dataset, stored = open_header(path).for_decoding(), _read_raw(path, plane.layout)
    else:
        dataset = open_whole(path)
        stored = _decode(dataset, plane.frame)
    if text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        grey = np.asarray(Image.fromarray(stretch(stored)).convert("L"))
    else:
        grey = _display(dataset, stored, plane)
    return plane.turn.apply(grey)


def _display(dataset: Dataset, stored: NDArray[Any], plane: Plane) -> Grey:
    """Rescale, window, then invert once. Each possible value is worked out once, in a table."""
    unsigned = np.dtype(f"u{stored.itemsize}")
    tabled = stored.itemsize <= 2
    levels = (
        np.arange(256**stored.itemsize, dtype=unsigned).view(stored.dtype) if tabled else stored
    )
    seen = sample(stored)
    if plane.padding:
        seen = seen[(seen < plane.padding[0]) | (seen > plane.padding[1])]
    grey = _windowed(dataset, levels, seen, plane)
    if (
        text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
        or text(dataset, "PresentationLUTShape") == "INVERSE"
    ):
        grey = 255 - grey
    if tabled:
        table, codes = grey, stored.view(unsigned)
        grey = np.empty(stored.shape, np.uint8)
        # In strips, because `take` first widens its indices to 64 bits.
        for top in range(0, len(grey), _ROWS_AT_ONCE):
            strip = slice(top, top + _ROWS_AT_ONCE)
            table.take(codes[strip], out=grey[strip], mode="wrap")
    if plane.padding:
        grey[_border(stored, plane.padding)] = 0
    return grey


def _windowed(dataset: Dataset, levels: NDArray[Any], seen: NDArray[Any], plane: Plane) -> Grey:
    def modality(stored: NDArray[Any]) -> NDArray[Any]:
        if "ModalityLUTSequence" in dataset:
            return apply_modality_lut(stored.astype(np.int64), dataset)
        return np.asarray(stored * float(plane.slope) + plane.intercept)

    values = modality(levels)
    if item(dataset, "VOILUTSequence") is not None:
        looked_up = apply_voi(np.rint(values).astype(np.int64), dataset)
        # Tables often declare more bits than they fill.
        return window(looked_up, 0, 2 ** max(int(looked_up.max()).bit_length(), 1) - 1)
    centre, width = number(dataset, "WindowCenter"), number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 1:
        if levels.dtype == np.uint8 and plane.slope > 0:
            return levels.copy()
        return window(values, *value_range(modality(seen)))
    # PS3.3 C.11.2.1.2 and C.11.2.1.3.
    match text(dataset, "VOILUTFunction"):
        case "SIGMOID":
            return window(np.tanh(2 * (values - centre) / width), -1, 1)
        case "LINEAR_EXACT":
            return window(values, centre - width / 2, centre + width / 2)
    return window(values, centre - width / 2, centre + width / 2 - 1)


def _border(stored: NDArray[Any], padding: tuple[int, int]) -> NDArray[np.bool_]:
    """Padding that reaches the edge of its row. The tag can be wrong, and name a tissue's value."""
    padded = (stored >= padding[0]) & (stored <= padding[1])
    unbroken = np.logical_and.accumulate
    return unbroken(padded, axis=1) | unbroken(padded[:, ::-1], axis=1)[:, ::-1]


def _read_raw(path: Path, layout: Layout) -> NDArray[Any]:
    if path.stat().st_size != layout.file_size:
        raise Unreadable("the file changed while it was being read; run the command again")
    stored = np.empty((layout.rows, layout.columns), "<i2" if layout.signed else "<u2")
    with path.open("rb", buffering=0) as file:
        file.seek(layout.offset)
        if file.readinto(stored.data) != stored.nbytes:
            raise EOFError
    if spare := 16 - layout.bits:
        # The unused bits may hold an overlay.
        stored <<= spare
        stored >>= spare
    return stored


def _decode(dataset: Dataset, frame: int) -> NDArray[Any]:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.JPEG2000TransferSyntaxes or syntax == uid.JPEGBaseline8Bit:
        _check_stream_size(dataset, frame)
    stored = pixel_array(dataset, index=frame)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)


def _check_stream_size(dataset: Dataset, frame: int) -> None:
    """A compressed stream states a size of its own, which is the one that its decoder allocates."""
    count = int(number(dataset, "NumberOfFrames") or 1)
    stream = encaps.get_frame(dataset.PixelData, frame, number_of_frames=count)
    with Image.open(io.BytesIO(stream), formats=("JPEG", "JPEG2000")) as image:
        check_size(image.height, image.width)
        if image.size != (dataset.Columns, dataset.Rows):
            raise Unreadable("its compressed image is not of the size that its header states")
