"""COVID-CAPS (Afshar et al.): four convolutions, then three layers of capsules.

It computes the published function, with the published tensors, in a cheaper order.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.networks.backbone import Backbone
from shared.networks.tables import CAPSULE_CHANNELS

ROUTING_ROUNDS = 3

_TINY_LENGTH = 1e-7
_MOMENTUM = 0.1


class CapsuleConvolutions(Backbone):
    def __init__(self) -> None:
        super().__init__()
        # Keras's defaults, which the authors kept: Glorot weights, no bias, and this epsilon.
        self.conv1 = _glorot(3, 64)
        self.norm = nn.BatchNorm2d(64, eps=1e-3)
        self.conv2 = _glorot(64, 64)
        self.conv3 = _glorot(64, CAPSULE_CHANNELS)
        self.conv4 = _glorot(CAPSULE_CHANNELS, CAPSULE_CHANNELS)

    def colour(self, grey: Tensor) -> Tensor:
        return grey.expand(-1, 3, -1, -1)

    def feature_maps(self, images: Tensor) -> Tensor:
        if self.norm.training:
            self.norm.momentum = max(_MOMENTUM, 1 / (1 + int(self.norm.num_batches_tracked)))
        maps = self.conv2(self.norm(self.conv1(images).relu_())).relu_()
        maps = self.conv3(functional.avg_pool2d(maps, 2)).relu_()
        return functional.relu(self.conv4(maps), inplace=True)

    def pool(self, maps: Tensor) -> Tensor:
        """Each position is a capsule."""
        return maps.permute(0, 2, 3, 1).flatten(1, 2)

    def summary(self, output: Tensor) -> Tensor:
        return torch.stack([output.amax(dim=1), output.mean(dim=1)], dim=2).flatten(1)


def _glorot(inputs: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


def squash(vectors: Tensor) -> Tensor:
    squared = vectors.square().sum(dim=-1, keepdim=True) + _TINY_LENGTH
    return vectors * squared.sqrt() / (1 + squared)


class CapsuleLayer(nn.Module):
    """Routing by agreement. All inputs share an output's matrix, so û is never built.

    Only the products with the inputs are in the inputs' precision; the rest is in the weights'.
    """

    def __init__(self, input_size: int, outputs: int, output_size: int) -> None:
        super().__init__()
        bound = (6 / (input_size + outputs * output_size)) ** 0.5
        weight = torch.empty(outputs, output_size, input_size).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            evenly = inputs.sum(dim=1, keepdim=True, dtype=self.weight.dtype) / len(self.weight)
            outputs = self._outputs(evenly.expand(-1, len(self.weight), -1))
            for _ in range(ROUTING_ROUNDS - 1):
                sought = torch.einsum("joi,njo->nji", self.weight, outputs).to(inputs.dtype)
                coupling = (sought @ inputs.mT).softmax(dim=1)
                outputs = self._outputs((coupling @ inputs).to(self.weight.dtype))
            return outputs

    def _outputs(self, routed: Tensor) -> Tensor:
        return squash(torch.einsum("joi,nji->njo", self.weight, routed))


class CapsuleNeck(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = CapsuleLayer(CAPSULE_CHANNELS, 32, 8)
        self.second = CapsuleLayer(8, 32, 8)

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.second(self.first(inputs))
        return features.flatten(1)


class CapsuleHead(nn.Module):
    """Scores are the logarithms of the class capsules' lengths."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.capsules = CapsuleLayer(8, classes, 16)

    def forward(self, features: Tensor) -> Tensor:
        capsules: Tensor = self.capsules(features.unflatten(1, (-1, 8)))
        return (capsules.square().sum(dim=2) + _TINY_LENGTH**2).log() / 2
