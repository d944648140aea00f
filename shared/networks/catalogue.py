"""The networks that a bundle may declare, and their tensors, without importing torch."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shared.networks import tables
from shared.networks.tables import Shapes
from shared.schema import BackboneName, Record

__all__ = ["BackboneName", "NetworkSpec", "Shapes", "network_shapes"]

NeckName = Literal["standardised", "batchnorm", "capsules"]

_SUMMARY_WIDTHS: dict[BackboneName, int] = {
    "dinov2-small": 2 * len(tables.DINOV2_TAPS) * tables.DINOV2_WIDTH,
    "resnet50": 2048,
    "resnet18": 512,
    "covid-caps": 2 * tables.CAPSULE_CHANNELS,
    "tiny": 2 * tables.TINY_CHANNELS,
}


class NetworkSpec(Record):
    """g is the backbone and the neck; h is the head."""

    backbone: BackboneName
    neck: NeckName = "standardised"
    normal_class: Annotated[int, Field(ge=0)] | None = None
    """The class of a slice that shows nothing. A study is judged by the slices least like it."""

    @model_validator(mode="after")
    def _capsules_go_together(self) -> Self:
        if (self.backbone == "covid-caps") != (self.neck == "capsules"):
            raise ValueError("capsules go with the covid-caps backbone, and only with it")
        return self

    @property
    def summary_width(self) -> int:
        return _SUMMARY_WIDTHS[self.backbone]

    @property
    def peaks(self) -> list[int]:
        """The values of a summary that say what is in an image, whatever scanner made it."""
        values = range(self.summary_width)
        if self.backbone == "dinov2-small":
            return [index for index in values if index // tables.DINOV2_WIDTH % 2 == 0]
        return list(values)

    def feature_width(self, classes: int) -> int:
        return max(64, classes) if self.neck == "standardised" else 256


def network_shapes(spec: NetworkSpec, classes: int) -> Shapes:
    inputs, features = spec.summary_width, spec.feature_width(classes)
    if spec.neck == "capsules":
        neck: Shapes = {"first.weight": (32, 8, inputs // 2), "second.weight": (32, 8, 8)}
        head: Shapes = {"capsules.weight": (classes, 16, 8)}
    else:
        neck = tables.weighted("linear", features, inputs) | (
            tables.batch_norm("norm", features)
            if spec.neck == "batchnorm"
            else {"mean": (inputs,), "scale": (inputs,)}
        )
        head = {"direction": (classes, features), "magnitude": (classes, 1), "bias": (classes,)}
    parts = {"backbone": tables.BACKBONES[spec.backbone](), "neck": neck, "head": head}
    return {f"{part}.{name}": shape for part in parts for name, shape in parts[part].items()}
