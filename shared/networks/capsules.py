"""COVID-CAPS (Afshar et al.): four convolutions, then three layers of capsules.

It computes the published function, with the published tensors, in a cheaper order.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.networks.backbone import Backbone
from shared.networks.convolutions import Folded
from shared.networks.tables import CAPSULE_CHANNELS

ROUTING_ROUNDS = 3

_TINY_LENGTH = 1e-7
_MOMENTUM = 0.1


class CapsuleConvolutions(Backbone):
    images_at_once = 1

    def __init__(self) -> None:
        super().__init__()
        # Keras's defaults, which the authors kept: Glorot weights, no bias, and this epsilon.
        self.conv1 = _glorot(3, 64)
        self.norm = nn.BatchNorm2d(64, eps=1e-3)
        self.conv2 = _glorot(64, 64)
        self.conv3 = _glorot(64, CAPSULE_CHANNELS)
        self.conv4 = _glorot(CAPSULE_CHANNELS, CAPSULE_CHANNELS)
        self._folded: list[Folded] = []

    def colour(self, grey: Tensor) -> Tensor:
        return grey.expand(-1, 3, -1, -1)

    def feature_maps(self, images: Tensor) -> Tensor:
        if self._folded:
            first, second, third, fourth = self._folded
            return fourth(third(functional.avg_pool2d(second(first(images)), 2)))
        if self.norm.training:
            # The statistics start at the first batch's: a variance of 1 is 1,000 times too large.
            self.norm.momentum = max(_MOMENTUM, 1 / (1 + int(self.norm.num_batches_tracked or 0)))
        maps = self.norm(self.conv1(images).relu_())
        if not maps.is_cpu:
            return self.recomputed(self._above_norm, maps)
        # A processor is quicker with one image's maps, which stay in its cache.
        return torch.cat([self._above_norm(image) for image in maps.split(1)])

    def _above_norm(self, maps: Tensor) -> Tensor:
        maps = self.conv3(functional.avg_pool2d(self.conv2(maps).relu_(), 2)).relu_()
        return functional.relu(self.conv4(maps), inplace=True)

    def fold(self) -> None:
        """No convolution is padded, so BatchNorm can become part of the next."""
        gain = self.norm.weight * (self.norm.get_buffer("running_var") + self.norm.eps).rsqrt()
        shift = self.norm.bias - self.norm.get_buffer("running_mean") * gain
        self.conv2.get_parameter("bias").add_(self.conv2.weight.sum(dim=(2, 3)) @ shift)
        self.conv2.weight.mul_(gain[:, None, None])
        self._folded = [
            Folded(
                layer.weight.to(self.precision, memory_format=torch.channels_last),
                layer.get_parameter("bias").to(self.precision),
                stride=[1, 1],
                padding=[0, 0],
                rectified=True,
            )
            for layer in (self.conv1, self.conv2, self.conv3, self.conv4)
        ]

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

    def __init__(self, input_size: int, outputs: int, output_size: int, gain: float = 1) -> None:
        super().__init__()
        bound = gain * (6 / (input_size + outputs * output_size)) ** 0.5
        weight = torch.empty(outputs, output_size, input_size).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.dtype == torch.float16:
            # A sum of 11,236 capsules can pass 65,504.
            inputs = inputs.float()
        with torch.autocast(inputs.device.type, enabled=False):
            evenly = inputs.sum(dim=1, keepdim=True).to(self.weight.dtype) / len(self.weight)
            outputs = self._outputs(evenly.expand(-1, len(self.weight), -1))
            for _ in range(ROUTING_ROUNDS - 1):
                sought = torch.einsum("joi,njo->nji", self.weight, outputs).to(inputs.dtype)
                coupling = (inputs @ sought.mT).softmax(dim=2)
                outputs = self._outputs((coupling.mT @ inputs).to(self.weight.dtype))
            return outputs

    def _outputs(self, routed: Tensor) -> Tensor:
        return squash(torch.einsum("joi,nji->njo", self.weight, routed))


class CapsuleNeck(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = CapsuleLayer(CAPSULE_CHANNELS, 32, 8)
        # With the authors' gain of 1 the class capsules start 0.003 long. Training then makes all
        # images look alike in order to lengthen them, and takes hundreds of steps to recover.
        self.second = CapsuleLayer(8, 32, 8, gain=12)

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
