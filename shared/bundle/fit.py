"""What the source's own validation looked like, for a target to compare itself with."""

from typing import Annotated

from pydantic import Field

from shared.bundle.quantities import Positive
from shared.schema import Record

FEWEST_POOLED_PATIENTS = 10
"""No aggregate is exported of fewer patients than this."""


class Discord(Record):
    """How often look-alike scans got different classes, as a share of what chance would give."""

    cases: Annotated[int, Field(ge=1)]
    """The size of the samples measured: the fewer the scans, the less alike the nearest are."""
    value: Annotated[float, Field(ge=0)]


class FitReference(Record):
    """With it come `aggregate.mean` and `aggregate.scale`, the backbone's typical output."""

    novelty_limit: Positive
    """A scan further than this from that mean is unlike the training data."""
    agreement: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The correlation between the scores from two halves of the backbone's output."""
    discord: Annotated[tuple[Discord, ...], Field(max_length=8)] = ()


class Calibration(Record):
    """Scores are divided by this, fitted on patients that the scoring model did not train on."""

    temperature: Positive
