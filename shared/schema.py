"""The base of every settings object and stored record."""

from pydantic import BaseModel, ConfigDict

from shared.names import BackboneName, Modality, RecipeName

__all__ = ["BackboneName", "Modality", "RecipeName", "Record"]


class Record(BaseModel):
    """Immutable, finite, and closed to unknown fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )
