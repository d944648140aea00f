"""NIfTI volumes, turned to the order in which DICOM slices are shown."""

import gzip
import math
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from nibabel import orientations

from shared.imaging.hounsfield import rescale
from shared.imaging.limits import Unreadable, check_size, check_unpacked
from shared.imaging.sources import UNORIENTED
from shared.imaging.volumes import Volume

_HEAD_FIRST = orientations.axcodes2ornt("IPL")
_MILLIMETRES = {"meter": 1000, "micron": 0.001}
_NIFTI2_LENGTHS = ((540).to_bytes(4, "little"), (540).to_bytes(4, "big"))
_MOST_TRAILING_BYTES = 1 << 20


def read_details(path: Path) -> dict[str, object]:
    with _open(path) as file:
        header = _read_header(file)
    _, rows, columns = _upright_shape(header)
    return {"size": (columns, rows), "oriented": _is_oriented(header)}


def read_volume(path: Path, hu_offset: int | None) -> Volume:
    with _open(path) as file:
        header = _read_header(file)
        stored = header.raw_data_from_fileobj(file)
        # gzip checks its sum only on reaching the end.
        file.read(_MOST_TRAILING_BYTES)
    turn = _turn(header)
    stored = orientations.apply_orientation(stored.reshape(_shape(header)), turn)
    slope, intercept = header.get_slope_inter()
    slope, intercept = slope or 1.0, intercept or 0.0
    if hu_offset and stored.min() * slope + intercept >= 0:
        intercept -= hu_offset

    axis = int(turn[:, 0].argmin())
    step = float(np.linalg.norm(header.get_best_affine()[:3, axis]))
    step *= _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
    frames = range(len(stored))[:: int(turn[axis, 1])]
    return Volume(
        lambda at: rescale(stored[at], slope, intercept),
        [-at * step for at in range(len(stored))],
        [f"slice {frame + 1}" for frame in frames],
        frames,
        concern="" if _is_oriented(header) else UNORIENTED,
    )


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_header(file: IO[bytes] | gzip.GzipFile) -> Any:
    """Extensions are left unread: they can be of any size."""
    block = file.read(540)
    kind: Any = nibabel.Nifti2Header if block[:4] in _NIFTI2_LENGTHS else nibabel.Nifti1Header
    header = kind(block[: kind.sizeof_hdr])
    if (volumes := math.prod(header.get_data_shape()[3:])) != 1:
        raise Unreadable(f"it holds {volumes:,} volumes; save each to a file of its own")
    if header.get_data_dtype().kind not in "iuf":
        raise Unreadable("its values are colours or complex numbers, not Hounsfield units")
    slices, rows, columns = _upright_shape(header)
    check_size(rows, columns, slices, header.get_data_dtype().itemsize)
    check_unpacked(header.get_data_offset())
    return header


def _is_oriented(header: Any) -> bool:
    return bool(header["sform_code"] or header["qform_code"])


def _shape(header: Any) -> tuple[int, ...]:
    return (*header.get_data_shape(), 1, 1)[:3]


def _turn(header: Any) -> Any:
    stored = orientations.io_orientation(header.get_best_affine())
    return orientations.ornt_transform(stored, _HEAD_FIRST)


def _upright_shape(header: Any) -> list[int]:
    return [int(_shape(header)[axis]) for axis in _turn(header)[:, 0].argsort()]
