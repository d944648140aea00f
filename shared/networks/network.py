"""A whole network, and its passage to and from a bundle's tensors."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.overrides import TorchFunctionMode

from shared.names import BackboneName
from shared.networks.backbone import Backbone
from shared.networks.capsules import CapsuleConvolutions, CapsuleHead, CapsuleNeck
from shared.networks.catalogue import NetworkSpec, network_shapes
from shared.networks.dinov2 import Dinov2
from shared.networks.resnet import ResNet
from shared.networks.tiny import Tiny
from shared.networks.tops import BatchNormNeck, StandardisedNeck, WeightNormalisedHead

Arrays = Mapping[str, NDArray[np.float32]]


class Network(nn.Module):
    """g is `backbone`, then `neck`. h is `head`, which gives scores whose softmax is p."""

    def __init__(
        self, spec: NetworkSpec, classes: int, seed: int = 0, backbone: Backbone | None = None
    ) -> None:
        """Start afresh, or above a `backbone` that is then shared."""
        super().__init__()
        self.spec, self.classes = spec, classes
        self.width = spec.feature_width(classes)
        self.neck: nn.Module
        self.head: nn.Module
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            if spec.neck == "capsules":
                self.neck, self.head = CapsuleNeck(), CapsuleHead(classes)
            else:
                neck = BatchNormNeck if spec.neck == "batchnorm" else StandardisedNeck
                self.neck = neck(spec.summary_width, self.width)
                self.head = WeightNormalisedHead(self.width, classes)
            self.backbone = backbone or new_backbone(spec.backbone)
        self.eval()

    @classmethod
    def of(cls, spec: NetworkSpec, classes: int, tensors: Arrays) -> Self:
        with _WithoutRandomWeights():
            network = cls(spec, classes)
        return network.take(tensors)

    @property
    def device(self) -> torch.device:
        return next(self.backbone.parameters()).device

    def take(self, tensors: Arrays, *parts: str) -> Self:
        """Load the named parts, by default all."""
        state = {
            name: torch.tensor(tensors[name])
            for name in network_shapes(self.spec, self.classes)
            if not parts or name.partition(".")[0] in parts
        }
        self.load_state_dict(state, strict=False)
        return self

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        state = self.state_dict()
        return {
            name: np.array(state[name].float().cpu().numpy(), order="C")
            for name in network_shapes(self.spec, self.classes)
        }

    def with_new_top(self, seed: int = 0) -> Self:
        """Another network above the very same backbone."""
        return type(self)(self.spec, self.classes, seed, self.backbone).to(self.device)


class _WithoutRandomWeights(TorchFunctionMode):
    """Drawing weights that are about to be replaced takes longer than loading them."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return None if func is nn.init.kaiming_uniform_ else func(*args, **kwargs or {})


def new_backbone(name: BackboneName) -> Backbone:
    backbone: Backbone
    if name == "resnet50" or name == "resnet18":
        backbone = ResNet(name)
    else:
        backbone = {"tiny": Tiny, "covid-caps": CapsuleConvolutions, "dinov2-small": Dinov2}[name]()
    backbone.name = name
    return backbone
