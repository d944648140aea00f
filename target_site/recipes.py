"""The target's recipes: values for one implementation."""

from typing import Literal

from shared.compute.schedule import PAPER_SCHEDULE, Schedule
from shared.names import RecipeName
from shared.schema import Record


class TargetRecipe(Record):
    name: RecipeName
    frozen: bool
    entropy: float
    diversity: float
    pseudo_label: float
    rotation: float
    labeller: Literal["centroids", "neighbours"]
    own_mix: bool = False
    """Diversity pulls towards the pseudo-labels' class mix, and not towards equal classes."""
    evenness: float = 0
    """From 0, drawing cases as they come, to 1, drawing each pseudo-label equally often."""
    rotated_cases: int | None = None
    """How many cases are also encoded rotated, under a frozen backbone. None is all."""
    rotation_warm_up: float = 1
    """The rotation head's own steps, as a share of the schedule."""
    guarded: bool = False
    """Start from calibrated scores, and keep the source's model where adapting is unsafe."""
    schedule: Schedule


DEFAULT = TargetRecipe(
    name="default",
    frozen=True,
    entropy=0.1,
    diversity=0.1,
    pseudo_label=1,
    rotation=0.1,
    labeller="neighbours",
    own_mix=True,
    evenness=0.5,
    rotated_cases=64,
    rotation_warm_up=0.1,
    guarded=True,
    schedule=Schedule(rate=4e-3, backbone_rate=1e-5, decay="linear", steps=300),
)
PAPER = TargetRecipe(
    name="paper",
    frozen=False,
    entropy=1,
    diversity=0.3,
    pseudo_label=0.6,
    rotation=1,
    labeller="centroids",
    schedule=PAPER_SCHEDULE,
)
SHOT = TargetRecipe(
    name="shot",
    frozen=False,
    entropy=1,
    diversity=1,
    pseudo_label=0.3,
    rotation=0.6,
    labeller="centroids",
    schedule=PAPER_SCHEDULE.overridden(epochs=15),
)
RECIPES: dict[RecipeName, TargetRecipe] = {"default": DEFAULT, "paper": PAPER, "shot": SHOT}
