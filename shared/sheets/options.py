"""The `[sheet]` settings."""

from typing import Annotated, Literal

from pydantic import Field

from shared.schema import Record

ColumnRole = Literal["case", "file", "study", "accession", "patient", "date", "label"]
DateOrder = Literal["day-first", "month-first"]


class SheetOptions(Record):
    columns: dict[ColumnRole, str] = Field(default_factory=dict)
    """The header of each column that is not found by its usual names."""
    map: dict[str, str] = Field(default_factory=dict)
    """The class of each label; an empty class drops the label."""
    map_from: str | None = None
    """A built-in mapping's name, or a sheet with the columns `label` and `class`."""
    window_days: Annotated[int, Field(ge=0, le=36_500)] = 7
    """How far from its date a label that is matched by patient applies."""
    date_order: DateOrder | None = None
    worksheet: str | None = None
