"""The base of every settings object and stored record."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Modality = Literal["ct", "xray"]


class Record(BaseModel):
    """Immutable, finite, and closed to unknown fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )
