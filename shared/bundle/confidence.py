"""How a site turns a model's probabilities into answers, as learnt from its own labels."""

from typing import Annotated

from pydantic import Field

from shared.bundle.quantities import Positive, Share
from shared.schema import Record

Rate = Annotated[float, Field(gt=0, lt=1)]


class OperatingPoint(Record):
    """Predict the class whenever its calibrated probability reaches the threshold."""

    class_index: Annotated[int, Field(ge=0)]
    sensitivity: Rate
    threshold: Share


class PredictionSets(Record):
    """A case's set holds its prediction, and each class that reaches its own threshold."""

    coverage: Rate
    thresholds: tuple[Share, ...]


class Confidence(Record):
    """Calibrated probabilities are softmax(log p / temperature + biases)."""

    patients: Annotated[int, Field(ge=1)]
    temperature: Positive
    biases: tuple[float, ...]
    operating_point: OperatingPoint | None = None
    sets: PredictionSets | None = None

    def suits(self, classes: int) -> bool:
        return (
            len(self.biases) == classes
            and (self.operating_point is None or self.operating_point.class_index < classes)
            and (self.sets is None or len(self.sets.thresholds) == classes)
        )
