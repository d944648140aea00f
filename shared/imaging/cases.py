"""Cases, which are what gets split, sampled, predicted and scored. They hold no labels."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shared.imaging.sources import Source
from shared.schema import Modality


@dataclass(frozen=True, slots=True)
class Details:
    """What the files say of a case; empty where they say nothing."""

    accession: str = ""
    patient_id: str = ""
    study_date: date | None = None
    series: str = ""
    scanner: str = ""
    view: str = ""
    sex: str = ""
    age: float | None = None
    size: tuple[int, int] | None = None
    """Width and height, as stored."""
    oriented: bool = False
    """Whether the files say which side is the patient's left."""


@dataclass(frozen=True, slots=True)
class Case:
    """One or more images of one patient: a plain image, a volume or a study's chosen series."""

    id: str
    """A plain file's path relative to the data folder, or a study's UID."""
    patient: str
    """Never empty: where no patient is known, the case is its own."""
    files: tuple[Path, ...]
    modality: Modality | None = None
    details: Details = field(default_factory=Details)
    source: Source = field(default_factory=Source, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class FileEntry:
    file: str
    status: Literal["used", "skipped", "failed"]
    case: str
    reason: str


@dataclass(frozen=True)
class Inventory:
    """Every case of a folder in order of id, failing ones included, and each file's fate."""

    cases: list[Case]
    entries: list[FileEntry]


@dataclass(frozen=True, slots=True)
class Pixels:
    """A case as the network sees it."""

    images: NDArray[np.uint8]
    """Shaped (slices, size, size)."""
    slice_names: tuple[str, ...]
    """What a radiologist finds each image by."""
    concern: str = ""
    """Why a person must review the case, such as a gap in the series."""
    slices: tuple[int, ...] = (0,)
    """Each image's place in the case, to hand to `loading.original`."""


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str


@dataclass(frozen=True, slots=True)
class Original:
    """One image of a case at its full size: upright and windowed, but not prepared."""

    grey: NDArray[np.uint8]
    file: Path | None
    frame: int
    """Counted from 0 within the file."""
