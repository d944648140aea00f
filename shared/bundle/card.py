"""The model card: what the signer says the model is for, and how it did."""

from typing import Annotated

from pydantic import Field

from shared.bundle.quantities import Share
from shared.bundle.shortcuts import ShortcutCheck
from shared.schema import Record

NOT_STATED = "not stated"

FreeText = Annotated[str, Field(min_length=1, max_length=4000)]


class Statements(Record):
    """All that the signer writes in their own words."""

    intended_use: FreeText = NOT_STATED
    population: FreeText = NOT_STATED
    label_definitions: FreeText = NOT_STATED


class HeldOutResults(Record):
    """Scores on patients that the scoring model did not train on."""

    patients: Annotated[int, Field(ge=10)]
    accuracy: Share
    balanced_accuracy: Share
    auc: Share | None


class ModelCard(Record):
    statements: Statements = Statements()
    held_out: HeldOutResults | None = None
    shortcuts: ShortcutCheck | None = None
