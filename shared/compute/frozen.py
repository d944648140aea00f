"""Passes through a backbone that is not being trained, on every core or ahead of a GPU."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shared.compute import team
from shared.compute.hardware import Hardware, refusing_if_out_of_memory
from shared.compute.shared_passes import can_share, describe, frozen_share, match_first
from shared.networks import integers
from shared.networks.backbone import Backbone
from shared.networks.resnet import ResNet

Tag = TypeVar("Tag")

_IMAGES_ON_A_GPU = 64
_PASSES_AHEAD = 3


def has_rough_form(backbone: Backbone, hardware: Hardware) -> bool:
    return isinstance(backbone, ResNet) and not hardware.on_gpu and integers.supported()


class Frozen:
    """The backbone as it is now. An image's output does not depend on the images beside it."""

    _lent: ClassVar[object] = None
    """Marks the backbone that torchrun's other processes now hold."""

    def __init__(self, backbone: Backbone, hardware: Hardware, *, rough: bool = False) -> None:
        self._backbone, self._hardware = backbone, hardware
        self._size = _IMAGES_ON_A_GPU if hardware.on_gpu else backbone.images_at_once
        self._workers = 1 if hardware.on_gpu else torch.get_num_threads()
        self._stored = torch.float32 if hardware.dtype == torch.float32 else torch.float16
        self._rough, self._mark = rough, object()
        if rough and isinstance(backbone, ResNet):
            self._twin: Backbone = integers.in_integers(backbone, hardware.dtype)
        else:
            self._twin = backbone.frozen(hardware.dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        """The outputs, on the device."""
        if not (can_share(self._backbone) and len(pixels) >= team.size()):
            return self._alone(pixels)
        if Frozen._lent is not self._mark:
            details = describe(self._backbone, self._hardware)
            with team.ordering("freeze", **details, rough=self._rough):
                match_first(self._backbone)
            Frozen._lent = self._mark
        with team.ordering("encode", shape=pixels.shape):
            return frozen_share(self._alone, self._hardware.send(pixels))

    def each(self, items: Iterable[tuple[Tag, Tensor]]) -> Iterator[tuple[Tag, Tensor]]:
        """Turn each item's pixels into outputs, in order. Passes are filled across items."""
        waiting: deque[tuple[Tag, int]] = deque()
        images: list[Tensor] = []
        started: deque[Callable[[], Tensor]] = deque()
        rows: deque[Tensor] = deque()
        size, ahead = self._size, _PASSES_AHEAD * self._workers
        if can_share(self._backbone):
            size, ahead = size * ahead * team.size(), 0
        for item in chain(items, [None]):
            if item:
                waiting.append((item[0], len(item[1])))
                images.extend(item[1])
            while len(images) >= size or (images and not item):
                started.append(self._start(_stacked(images[:size])))
                del images[:size]
                if len(started) > ahead:
                    rows.extend(started.popleft()())
            while started and not item:
                rows.extend(started.popleft()())
            while waiting and waiting[0][1] <= len(rows):
                tag, count = waiting.popleft()
                own = [rows.popleft() for _ in range(count)]
                yield tag, _stacked(own) if own else torch.empty(0)

    def _alone(self, pixels: Tensor) -> Tensor:
        each = map if self._hardware.on_gpu else _cores(self._workers).map
        return torch.cat(list(each(self._pass, pixels.split(self._size))))

    def _start(self, pixels: Tensor) -> Callable[[], Tensor]:
        """Begin a pass, and return how to wait for its outputs."""
        if can_share(self._backbone):
            return self(pixels).cpu
        if not self._hardware.on_gpu:
            return _cores(self._workers).submit(self._pass, pixels).result
        outputs = self._pass(pixels).to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(self._hardware.device).record_event()

        def wait() -> Tensor:
            copied.synchronize()
            return outputs

        return wait

    @torch.no_grad()
    def _pass(self, pixels: Tensor) -> Tensor:
        # Kernels vary with the batch's size, so a fixed size makes results independent of it.
        padding = 0, 0, 0, 0, 0, self._size - len(pixels)
        with refusing_if_out_of_memory():
            outputs: Tensor = self._twin(functional.pad(self._hardware.send(pixels), padding))
        return outputs[: len(pixels)].to(self._stored)


def _stacked(rows: list[Tensor]) -> Tensor:
    """torch.stack would wake its threads, which then spin on the cores that the passes need."""
    return torch.from_numpy(np.stack([row.numpy() for row in rows]))


@cache
def _cores(count: int) -> ThreadPoolExecutor:
    """One pass a core. Threads that share a pass wait for each other after every layer."""
    return ThreadPoolExecutor(count, "frozen", initializer=_work_alone)


def _work_alone() -> None:
    # A thread adopts the process's setting on first use, so that must come first.
    torch.get_num_threads()
    torch.set_num_threads(1)
