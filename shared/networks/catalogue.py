"""The networks that a bundle may declare, and their tensors, without importing torch."""

from typing import Literal

from shared.schema import Record

BackboneName = Literal["dinov2-small", "resnet50", "resnet18", "covid-caps", "tiny"]
Shapes = dict[str, tuple[int, ...]]


class NetworkSpec(Record):
    backbone: BackboneName


def network_shapes(spec: NetworkSpec, classes: int) -> Shapes:
    return {"head.weight": (classes, 256)}
