"""A ResNet's one kind of step: convolve, normalise, add a shortcut, rectify."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Step(Protocol):
    def __call__(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """May overwrite `shortcut`."""


@dataclass
class Trainable:
    convolution: nn.Conv2d
    norm: nn.BatchNorm2d
    rectified: bool = True

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return _finish(self.norm(self.convolution(maps)), shortcut, self.rectified)


@dataclass
class Folded:
    """A step whose BatchNorm is part of its weights, run as one kernel where there is one."""

    weight: Tensor
    bias: Tensor
    stride: list[int]
    padding: list[int]
    rectified: bool
    _packed: Tensor | None = field(default=None, init=False)

    @classmethod
    def of(cls, step: Trainable, dtype: torch.dtype) -> Self:
        norm, kernel = step.norm, step.convolution.weight
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = (kernel * gain[:, None, None, None]).to(dtype, memory_format=torch.channels_last)
        bias = (norm.bias - norm.running_mean * gain).to(dtype)
        padding = [kernel.shape[-1] // 2] * 2
        return cls(weight, bias, list(step.convolution.stride), padding, step.rectified)

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if maps.is_cpu and torch.backends.mkldnn.is_available():
            return self._by_onednn(maps, shortcut)
        outputs = functional.conv2d(maps, self.weight, self.bias, self.stride, self.padding)
        return _finish(outputs, shortcut, self.rectified)

    def _by_onednn(self, maps: Tensor, shortcut: Tensor | None) -> Tensor:
        kernels, geometry = torch.ops.mkldnn, (self.padding, self.stride, [1, 1], 1)
        if self._packed is None:
            self._packed = kernels._reorder_convolution_weight(self.weight, *geometry, maps.shape)
        layer, last = (self._packed, self.bias, *geometry), "relu" if self.rectified else "none"
        if shortcut is None:
            outputs: Tensor = kernels._convolution_pointwise(maps, *layer, last, [], "")
        else:
            outputs = kernels._convolution_pointwise_.binary(
                shortcut, maps, *layer, "add", 1.0, last, [], ""
            )
        return outputs


def _finish(maps: Tensor, shortcut: Tensor | None, rectified: bool) -> Tensor:
    if shortcut is not None:
        maps += shortcut
    return maps.relu_() if rectified else maps
