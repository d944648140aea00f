"""A backbone's passes, divided among torchrun's processes with the result of a single one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.compute import team
from shared.compute.hardware import Hardware
from shared.networks.backbone import Backbone

_CHANNEL, _OTHER_AXES = (slice(None), None, None), (0, 2, 3)
_numbers = count()


def can_share(backbone: Backbone) -> bool:
    return team.size() > 1 and team.is_first() and backbone.name is not None


def describe(backbone: Backbone, hardware: Hardware) -> dict[str, Any]:
    return {"name": backbone.name, "dtype": str(hardware.dtype).removeprefix("torch.")}


def match_first(backbone: Backbone) -> None:
    """Give every process the first's weights."""
    tensors = list(backbone.state_dict().values())
    flat = team.from_first(torch.cat([tensor.flatten().float() for tensor in tensors]))
    if not team.is_first():
        for tensor, values in zip(tensors, flat.split([it.numel() for it in tensors]), strict=True):
            tensor.data.copy_(values.view(tensor.shape))


def frozen_share(alone: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
    """Everyone's outputs for the first's pixels."""
    own = team.from_first(pixels)[team.share(len(pixels))]
    return team.assembled(alone(own), len(pixels))


class TrainedShare:
    """This process's part of one pass that will be differentiated."""

    def __init__(self, backbone: Backbone, hardware: Hardware, pixels: Tensor) -> None:
        match_first(backbone)
        self._parameters, self._count = list(backbone.parameters()), len(pixels)
        own = team.from_first(pixels)[team.share(len(pixels))]
        with torch.enable_grad(), hardware.mixed_precision(), _norms_shared(backbone, len(pixels)):
            self._own = backbone(own)
        self.outputs = team.assembled(self._own.detach(), len(pixels))

    def gradients(self, slopes: Tensor) -> list[Tensor]:
        own = team.from_first(slopes.float())[team.share(self._count)].to(self._own.dtype)
        found = torch.autograd.grad(self._own, self._parameters, own, materialize_grads=True)
        flat = team.total(torch.cat([gradient.flatten() for gradient in found]))
        parts = flat.split([it.numel() for it in found])
        return [part.view(it.shape) for part, it in zip(parts, found, strict=True)]


def trained_pass(backbone: Backbone, hardware: Hardware, pixels: Tensor) -> Tensor:
    outputs: Tensor = _TrainedPass.apply(backbone, hardware, pixels, *backbone.parameters())
    return outputs


class _TrainedPass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, backbone: Backbone, hardware: Hardware, pixels: Tensor, *_: Any
    ) -> Tensor:
        ctx.number = next(_numbers)
        details = {"number": ctx.number, "shape": pixels.shape, "training": backbone.training}
        with team.ordering("forward", **describe(backbone, hardware), **details):
            ctx.share = TrainedShare(backbone, hardware, pixels)
        outputs: Tensor = ctx.share.outputs.clone()
        return outputs

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        with team.ordering("backward", number=ctx.number):
            return None, None, None, *ctx.share.gradients(slopes[0])


@contextmanager
def _norms_shared(backbone: Backbone, images: int) -> Iterator[None]:
    norms = [it for it in backbone.modules() if isinstance(it, nn.BatchNorm2d) and it.training]

    def normalise(norm: nn.BatchNorm2d, maps: Tensor) -> Tensor:
        outputs: Tensor = _SharedNorm.apply(maps, norm.weight, norm.bias, norm, images)
        return outputs

    for norm in norms:
        vars(norm)["forward"] = partial(normalise, norm)
    try:
        yield
    finally:
        for norm in norms:
            del vars(norm)["forward"]


class _SharedNorm(torch.autograd.Function):
    """BatchNorm over the whole batch. PyTorch's SyncBatchNorm does not run on processors."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any, images: int
    ) -> Tensor:
        variance, mean = (it.double() for it in torch.var_mean(maps.float(), _OTHER_AXES, False))
        mean, square = team.total(torch.stack([mean, variance + mean**2]) * len(maps) / images)
        mean, variance = mean.float(), (square - mean**2).clamp(min=0).float()
        ctx.values = images * maps[0, 0].numel()
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * ctx.values / (ctx.values - 1), norm.momentum)
        ctx.save_for_backward(maps, weight, mean, (variance + norm.eps).rsqrt())
        return functional.batch_norm(maps, mean, variance, weight, bias, eps=norm.eps)

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, mean, gain), slope = ctx.saved_tensors, slopes[0].float()
        standard = (maps - mean[_CHANNEL]) * gain[_CHANNEL]
        own = torch.stack([(slope * standard).sum(_OTHER_AXES), slope.sum(_OTHER_AXES)])
        along, level = team.total(own / ctx.values)
        slope = (slope - level[_CHANNEL] - standard * along[_CHANNEL]) * (weight * gain)[_CHANNEL]
        return slope.to(maps.dtype), own[0], own[1], None, None
