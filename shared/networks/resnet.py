"""ResNet-50, the CP3Net paper's backbone, and ResNet-18. A test holds them equal to timm's."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.networks.backbone import Backbone
from shared.networks.convolutions import Folded, Step, Trainable

_LAYOUTS = {"resnet50": ((3, 4, 6, 3), (1, 3, 1), 4), "resnet18": ((2, 2, 2, 2), (3, 3), 1)}
"""The blocks of each stage, the kernels of each block, and how much its last step widens."""


@dataclass(frozen=True)
class _Block:
    steps: list[Step]
    projection: Step | None

    def __call__(self, maps: Tensor) -> Tensor:
        shortcut = self.projection(maps) if self.projection else maps
        for step in self.steps[:-1]:
            maps = step(maps)
        return self.steps[-1](maps, shortcut)


class ResNet(Backbone):
    """`model` holds the weights under their published names. `stem` and `blocks` use them."""

    images_at_once = 4

    def __init__(self, name: Literal["resnet50", "resnet18"]) -> None:
        super().__init__()
        depths, kernels, widening = _LAYOUTS[name]
        self.model = nn.Module()
        self.stem: Step = _add_step(self.model, "conv1", "bn1", 3, 64, kernel=7, stride=2)
        self.blocks: list[Callable[[Tensor], Tensor]] = []
        inputs = 64
        for stage, depth in enumerate(depths):
            widths = [64 << stage] * (len(kernels) - 1) + [widening * 64 << stage]
            holders = nn.ModuleList(nn.Module() for _ in range(depth))
            self.model.add_module(f"layer{stage + 1}", holders)
            for index, holder in enumerate(holders):
                stride = 2 if stage and not index else 1
                self.blocks.append(_add_block(holder, [inputs, *widths], kernels, stride))
                inputs = widths[-1]
        self.to(memory_format=torch.channels_last)

    def feature_maps(self, images: Tensor) -> Tensor:
        maps = _max_pool(self.stem(images))
        for block in self.blocks:
            maps = self.recomputed(block, maps)
        return maps

    def frozen(self, dtype: torch.dtype) -> Self:
        with torch.no_grad():
            twin = self.with_steps(lambda step: Folded.of(step, dtype))
        twin.precision = dtype
        return twin

    def with_steps(self, convert: Callable[..., Step]) -> Self:
        """The same wiring between other steps."""
        twin = copy.copy(self)
        twin.stem = convert(self.stem)
        twin.blocks = [
            _Block([convert(step) for step in it.steps], it.projection and convert(it.projection))
            for it in self.blocks
            if isinstance(it, _Block)
        ]
        return twin


def _add_block(
    holder: nn.Module, widths: list[int], kernels: tuple[int, ...], stride: int
) -> _Block:
    steps: list[Step] = []
    for at, kernel in enumerate(kernels):
        own_stride = stride if at == kernels.index(3) else 1
        names = f"conv{at + 1}", f"bn{at + 1}"
        steps.append(_add_step(holder, *names, widths[at], widths[at + 1], kernel, own_stride))
    if widths[0] == widths[-1]:
        return _Block(steps, None)
    holder.downsample = nn.Module()
    projection = _add_step(holder.downsample, "0", "1", widths[0], widths[-1], 1, stride)
    projection.rectified = False
    return _Block(steps, projection)


def _add_step(
    holder: nn.Module, name: str, norm: str, inputs: int, outputs: int, kernel: int, stride: int
) -> Trainable:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    step = Trainable(convolution, nn.BatchNorm2d(outputs))
    holder.add_module(name, step.convolution)
    holder.add_module(norm, step.norm)
    return step


def _max_pool(maps: Tensor) -> Tensor:
    """Three by three, at every second position."""
    if maps.requires_grad or not maps.is_cpu:
        return functional.max_pool2d(maps, 3, 2, 1)
    # On a processor the library's kernel spends most of its time on indices for a gradient.
    for axis in (2, 3):
        maps = maps.transpose(0, axis)
        largest = torch.maximum(maps[0::2], maps[1::2])
        largest[1:].clamp_(min=maps[1:-1:2])
        maps = largest.transpose(0, axis)
    return maps.contiguous(memory_format=torch.channels_last)
