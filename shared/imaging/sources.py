"""What a case carries so that it can be loaded without choosing among its files again."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

UNORIENTED = "the file does not say which way the patient lies"


class Turn(NamedTuple):
    """The steps, in this order, that stand a stored image upright."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply(self, image: NDArray[Any]) -> NDArray[Any]:
        turned = image.T if self.transpose else image
        return turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


class Layout(NamedTuple):
    """Where an uncompressed frame lies, so that reading it needs no second pass over the header."""

    file_size: int
    offset: int
    rows: int
    columns: int
    bits: int
    signed: bool


class Plane(NamedTuple):
    """One DICOM frame."""

    file: int
    """Its place among the case's files."""
    frame: int
    name: str
    position: float | None
    """Millimetres towards the head."""
    turn: Turn
    slope: float
    intercept: float
    padding: tuple[int, int] | None
    layout: Layout | None

    @classmethod
    def from_json(cls, values: list[Any]) -> "Plane":
        file, frame, name, position, turn, slope, intercept, padding, layout = values
        padding, layout = padding and tuple(padding), layout and Layout(*layout)
        return cls(file, frame, name, position, Turn(*turn), slope, intercept, padding, layout)


@dataclass(frozen=True, slots=True)
class Source:
    kind: Literal["image", "nifti", "dicom", "array"] = "image"
    planes: tuple[Plane, ...] = ()
    """From head to foot."""
    thickness: float | None = None
    hu_offset: int | None = None
    concern: str = ""
    failure: str = ""
    """Why the headers alone show that the case cannot be loaded."""
    array: NDArray[Any] | None = field(default=None, compare=False)

    def to_json(self) -> list[Any]:
        return [self.kind, self.planes, self.thickness, self.hu_offset, self.concern, self.failure]

    @classmethod
    def from_json(cls, values: list[Any]) -> "Source":
        kind, planes, *rest = values
        return cls(kind, tuple(map(Plane.from_json, planes)), *rest)
