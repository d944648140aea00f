"""What a site may say about how its files are read."""

from shared.schema import Modality, Record


class ReadOptions(Record):
    modality: Modality | None = None
    """Scans of the other modality are skipped."""
    hu_offset: int | None = None
    """What was added to Hounsfield units in 16-bit PNG, TIFF or unscaled NIfTI."""
    series: tuple[str, ...] = ()
    """Series to prefer, best first: a series UID, a series number or part of a description."""


def wrong_modality(found: Modality | None, wanted: Modality | None) -> str:
    """Why a scan is of no use for the wanted modality; empty if it is."""
    if not found or not wanted or found == wanted:
        return ""
    return "a CT, where X-rays are wanted" if found == "ct" else "an X-ray, where CT is wanted"
