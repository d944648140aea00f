"""What a site may say about how its files are read."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from shared.schema import Modality, Record


def _names(value: object) -> object:
    """A lone name or number stands for a list of one."""
    values = value if isinstance(value, list | tuple) else [value]
    names = (str(each).strip() if type(each) in (str, int) else each for each in values)
    return tuple(name for name in names if name != "")


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]


class ReadOptions(Record):
    modality: Modality | None = None
    """Scans of the other modality are skipped."""
    hu_offset: Annotated[int, Field(ge=-65536, le=65536)] | None = None
    """What was added to Hounsfield units in 16-bit PNG, TIFF or unscaled NIfTI."""
    series: Names = ()
    """Series to prefer, best first: a series UID, a series number or part of a description."""
    body_parts: Names = ()
    """Further values of Body Part Examined under which the site files chest scans."""


def wrong_modality(found: Modality | None, wanted: Modality | None) -> str:
    """Why a scan is of no use for the wanted modality; empty if it is."""
    if not found or not wanted or found == wanted:
        return ""
    return "a CT, where X-rays are wanted" if found == "ct" else "an X-ray, where CT is wanted"
