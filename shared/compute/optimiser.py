"""SGD and Adam, through PyTorch's functions. Its classes would import a compiler, for seconds."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from shared.compute.schedule import Schedule

_NESTEROV: dict[str, Any] = {"momentum": 0.9, "dampening": 0, "nesterov": True, "maximize": False}
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "maximize": False}


def _groups(module: nn.Module, schedule: Schedule) -> list[dict[str, Any]]:
    """What requires a gradient, by its rate and decay, in `torch.optim`'s form."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in module.named_parameters():
        path = name.split(".")
        rate, decay = schedule.rate, schedule.weight_decay
        if "backbone" in path:
            rate, decay = schedule.backbone_rate, schedule.backbone_weight_decay
        elif "head" in path:
            decay = schedule.head_weight_decay
        if parameter.requires_grad:
            groups.setdefault((rate, decay), []).append(parameter)
    return [{"params": it, "lr": lr, "weight_decay": decay} for (lr, decay), it in groups.items()]


class Optimiser:
    def __init__(self, module: nn.Module, schedule: Schedule) -> None:
        self.param_groups, self._adam = (
            _groups(module, schedule),
            schedule.optimiser == "adam",
        )
        self.parameters: list[Tensor] = [
            it for group in self.param_groups for it in group["params"]
        ]
        self._memory = {it: [torch.zeros_like(it)] for it in self.parameters}
        if self._adam:
            for parameter, kept in self._memory.items():
                kept += [torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]

    @property
    def state(self) -> list[Tensor]:
        return [tensor for kept in self._memory.values() for tensor in kept]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, rate_factor: float) -> None:
        for group in self.param_groups:
            if not (moved := [it for it in group["params"] if it.grad is not None]):
                continue
            gradients = [it.grad for it in moved]
            kept: list[Any] = [list(it) for it in zip(*map(self._memory.get, moved), strict=True)]
            rates = {"lr": group["lr"] * rate_factor, "weight_decay": group["weight_decay"]}
            if self._adam:
                options: dict[str, Any] = rates | _ADAM | {"fused": moved[0].is_cuda}
                adam(moved, gradients, kept[0], kept[1], [], kept[2], amsgrad=False, **options)
            else:
                sgd(moved, gradients, kept[0], **rates, **_NESTEROV)
