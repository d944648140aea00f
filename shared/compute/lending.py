"""What every process but torchrun's first does: follow orders until the job ends."""

import sys
from typing import Any, NoReturn

import torch

from shared.compute import team
from shared.compute.frozen import Frozen
from shared.compute.hardware import Hardware
from shared.compute.shared_passes import TrainedShare, frozen_share, match_first
from shared.names import BackboneName
from shared.networks.backbone import Backbone
from shared.networks.network import new_backbone


def lend(device: torch.device) -> NoReturn:
    lender = _Lender(device)
    while (order := team.next_order())[0] != "stop":
        task, details = order
        lender.tasks[task](**details)
    sys.exit(0)


class _Lender:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._backbones: dict[str, Backbone] = {}
        self._passes: dict[int, TrainedShare] = {}
        self.tasks: dict[str, Any] = {
            "freeze": self._freeze,
            "encode": self._encode,
            "forward": self._forward,
            "backward": self._backward,
        }

    def _freeze(self, name: BackboneName, dtype: str, rough: bool) -> None:
        match_first(self._backbone(name))
        self._frozen = Frozen(self._backbone(name), self._hardware(dtype), rough=rough)

    def _encode(self, shape: list[int]) -> None:
        frozen_share(self._frozen, self._room_for_pixels(shape))

    def _forward(
        self, name: BackboneName, dtype: str, number: int, shape: list[int], training: bool
    ) -> None:
        backbone = self._backbone(name).train(training)
        pixels = self._room_for_pixels(shape)
        self._passes[number] = TrainedShare(backbone, self._hardware(dtype), pixels)

    def _backward(self, number: int) -> None:
        own = self._passes.pop(number)
        own.gradients(own.outputs)

    def _backbone(self, name: BackboneName) -> Backbone:
        if name not in self._backbones:
            self._backbones[name] = new_backbone(name).to(self._device)
        return self._backbones[name]

    def _room_for_pixels(self, shape: list[int]) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.uint8, device=self._device)

    def _hardware(self, dtype: str) -> Hardware:
        return Hardware(self._device, getattr(torch, dtype))
