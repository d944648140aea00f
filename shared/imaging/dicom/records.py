"""What is kept of a DICOM header. These are tuples, so that the index stays small and quick."""

from typing import Any, NamedTuple

from shared.imaging.sources import Plane
from shared.schema import Modality


class Series(NamedTuple):
    """What the frames of one series usually share, their study's details included."""

    study_uid: str
    uid: str
    number: str
    description: str
    patient_id: str
    accession: str
    date: str
    sex: str
    age: float | None
    scanner: str
    modality: Modality | None
    rows: int
    columns: int
    thickness: float | None
    kernel: str
    view: str
    chest: bool
    """Whether the header names the chest, rather than being silent."""
    derived: bool
    oriented: bool
    unusable: str
    """Why it is no scan of a kind that is read."""
    unsuited: str
    """Why it is a scan, but not the one wanted. Naming its UID overrules this."""
    other_part: str
    """The body part, if it is not the chest."""
    concern: str


class Frame(NamedTuple):
    series: Series
    instance_uid: str
    number: float
    """The instance number."""
    acquisition: str
    syntax: str
    bits: int
    lossy: bool
    problem: str
    plane: Plane

    @classmethod
    def from_json(cls, values: list[Any], known: dict[Series, Series]) -> "Frame":
        """`known` lets all the frames of a series share one record of it."""
        series = Series(*values[0])
        return cls._make(
            [known.setdefault(series, series), *values[1:-1], Plane.from_json(values[-1])]
        )


class Located(NamedTuple):
    file: str
    frame: Frame
