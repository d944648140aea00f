"""Cases made from arrays in memory, for the Python API."""

import numpy as np
from numpy.typing import ArrayLike

from shared.errors import WrongUsage
from shared.imaging.cases import Case, Details
from shared.imaging.limits import Unreadable, check_size
from shared.imaging.sources import Source
from shared.imaging.spacing import SLAB_MM
from shared.schema import Modality


def case_from_array(
    id: str,
    array: ArrayLike,
    modality: Modality,
    *,
    patient: str | None = None,
    slice_spacing: float = SLAB_MM,
) -> Case:
    """Take an upright image with bones bright, or a CT as (slices, rows, columns), head first.

    CT values are Hounsfield units, except that one `uint8` image counts as already windowed.
    `slice_spacing` is in millimetres. The array is not copied.
    """
    values = np.asarray(array)
    if values.dtype.kind not in "iuf" or values.ndim not in ((2, 3) if modality == "ct" else (2,)):
        raise WrongUsage(
            f"Case {id} is {values.dtype} shaped {values.shape}. Give numbers shaped "
            "(rows, columns), or for a CT (slices, rows, columns)."
        )
    if not 0 < slice_spacing < np.inf:
        raise WrongUsage(f"Case {id}: slice_spacing must be a positive number of millimetres.")
    *slices, rows, columns = values.shape
    failure = ""
    try:
        check_size(rows, columns, *slices)
    except Unreadable as error:
        failure = str(error)
    source = Source("array", thickness=slice_spacing, hu_offset=0, failure=failure, array=values)
    return Case(id, patient or id, (), modality, Details(size=(columns, rows)), source)
