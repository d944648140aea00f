"""How long and how fast to train."""

import math
from typing import Literal, Self

from shared.errors import WrongUsage
from shared.schema import Record

_USUAL_WIDTH = 3072


class Schedule(Record):
    optimiser: Literal["sgd", "adam"] = "sgd"
    rate: float
    backbone_rate: float
    decay: Literal["inverse", "linear", "none"]
    weight_decay: float = 0
    backbone_weight_decay: float = 0
    head_weight_decay: float = 0
    batch_size: int = 64
    epochs: int = 0
    steps: int = 0
    """The longer of `epochs` and `steps` applies."""

    def overridden(
        self, epochs: int | None = None, steps: int | None = None, batch_size: int | None = None
    ) -> Self:
        if epochs and steps:
            raise WrongUsage("Give --epochs or --steps, not both.")
        changes = {"batch_size": batch_size or self.batch_size}
        if epochs or steps:
            changes |= {"epochs": epochs or 0, "steps": steps or 0}
        return self.model_copy(update=changes)

    def for_inputs(self, width: int) -> Self:
        """Values are set for the default network. Fewer standardised inputs pull more weakly."""
        factor = _USUAL_WIDTH / width
        scaled = {"rate": self.rate * factor, "weight_decay": self.weight_decay / factor}
        return self.model_copy(update=scaled)

    def steps_per_epoch(self, cases: int) -> int:
        return math.ceil(cases / self.batch_size)

    def length(self, cases: int) -> int:
        return max(self.steps, self.epochs * self.steps_per_epoch(cases))

    def rate_factor(self, done: float) -> float:
        return {"inverse": math.pow(1 + 10 * done, -0.75), "linear": 1 - done, "none": 1}[
            self.decay
        ]


PAPER_SCHEDULE = Schedule(
    rate=1e-2,
    backbone_rate=1e-3,
    decay="inverse",
    weight_decay=1e-3,
    backbone_weight_decay=1e-3,
    head_weight_decay=1e-3,
    steps=20_000,
)
