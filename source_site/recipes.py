"""The source's recipes: values for one implementation."""

from typing import Literal

from shared.compute.schedule import PAPER_SCHEDULE, Schedule
from shared.names import BackboneName, RecipeName
from shared.schema import Record


class SourceRecipe(Record):
    name: RecipeName
    backbone: BackboneName
    neck: Literal["standardised", "batchnorm", "capsules"]
    frozen: bool
    image_size: int = 224
    loss: Literal["focal", "margin"] = "focal"
    gamma: float = 2
    smoothing: float = 0
    class_weights: Literal["none", "balanced", "complement"] = "none"
    other_scanner: bool = False
    """Also show each case as another scanner would have made it."""
    crops: bool = False
    """Crop afresh at each step, where the backbone is trained."""
    blur: float = 0
    """Noise on the neck's weights, in units of a patient's pull on their own score."""
    keep_best: bool = False
    """Keep the epoch that did best on validation patients, and not the last."""
    schedule: Schedule


DEFAULT = SourceRecipe(
    name="default",
    backbone="dinov2-small",
    neck="standardised",
    frozen=True,
    class_weights="balanced",
    other_scanner=True,
    blur=2,
    schedule=Schedule(
        rate=1e-3, backbone_rate=1e-5, decay="linear", weight_decay=1, steps=300, epochs=3
    ),
)
PAPER = SourceRecipe(
    name="paper",
    backbone="resnet50",
    neck="batchnorm",
    frozen=False,
    image_size=256,
    crops=True,
    schedule=PAPER_SCHEDULE,
)
SHOT = PAPER.model_copy(
    update={
        "name": "shot",
        "gamma": 0.0,
        "smoothing": 0.1,
        "schedule": PAPER_SCHEDULE.overridden(epochs=20),
    }
)
COVID_CAPS = SourceRecipe(
    name="default",
    backbone="covid-caps",
    neck="capsules",
    frozen=False,
    loss="margin",
    class_weights="complement",
    keep_best=True,
    schedule=Schedule(
        optimiser="adam", rate=1e-3, backbone_rate=1e-3, decay="none", batch_size=16, epochs=100
    ),
)


def source_recipe(name: RecipeName, backbone: BackboneName | None = None) -> SourceRecipe:
    recipe = {"default": DEFAULT, "paper": PAPER, "shot": SHOT}[name]
    if backbone == "covid-caps":
        capsules = {"backbone": backbone, "neck": "capsules"}
        return COVID_CAPS if name == "default" else recipe.model_copy(update=capsules)
    return recipe.model_copy(update={"backbone": backbone or recipe.backbone})
