"""Passes through a backbone that is not being trained, on every core or ahead of a GPU."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor

from shared.compute.hardware import Hardware, refusing_if_out_of_memory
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

    def __init__(self, backbone: Backbone, hardware: Hardware, *, rough: bool = False) -> None:
        self._hardware = hardware
        self._size = _IMAGES_ON_A_GPU if hardware.on_gpu else backbone.images_at_once
        self._workers = 1 if hardware.on_gpu else torch.get_num_threads()
        self._stored = torch.float32 if hardware.dtype == torch.float32 else torch.float16
        if rough and isinstance(backbone, ResNet):
            self._twin: Backbone = integers.in_integers(backbone, hardware.dtype)
        else:
            self._twin = backbone.frozen(hardware.dtype)

    def __call__(self, pixels: Tensor) -> Tensor:
        """The outputs, on the device."""
        if self._hardware.on_gpu:
            return torch.cat([self._pass(list(it)) for it in pixels.split(self._size)])
        return next(self.each([(None, pixels)]))[1]

    def each(self, items: Iterable[tuple[Tag, Tensor]]) -> Iterator[tuple[Tag, Tensor]]:
        """Turn each item's pixels into outputs, in order. Passes are filled across items."""
        waiting: deque[tuple[Tag, int]] = deque()
        images: list[Tensor] = []
        started: deque[Callable[[], Tensor]] = deque()
        rows: deque[Tensor] = deque()
        for item in chain(items, [None]):
            if item:
                waiting.append((item[0], len(item[1])))
                images.extend(item[1])
            while len(images) >= self._size or (images and not item):
                started.append(self._start(images[: self._size]))
                del images[: self._size]
                if len(started) > _PASSES_AHEAD * self._workers:
                    rows.extend(started.popleft()())
            while started and not item:
                rows.extend(started.popleft()())
            while waiting and waiting[0][1] <= len(rows):
                tag, count = waiting.popleft()
                own = [rows.popleft() for _ in range(count)]
                yield tag, torch.stack(own) if own else torch.empty(0)

    def _start(self, images: list[Tensor]) -> Callable[[], Tensor]:
        """Begin a pass, and return how to wait for its outputs."""
        if not self._hardware.on_gpu:
            return _cores(self._workers).submit(self._pass, images).result
        outputs = self._pass(images).to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(self._hardware.device).record_event()

        def wait() -> Tensor:
            copied.synchronize()
            return outputs

        return wait

    @torch.no_grad()
    def _pass(self, images: list[Tensor]) -> Tensor:
        # Kernels vary with the batch's size, so a fixed size makes results independent of it.
        padded = torch.stack(images + images[:1] * (self._size - len(images)))
        with refusing_if_out_of_memory():
            outputs: Tensor = self._twin(self._hardware.send(padded))
        return outputs[: len(images)].to(self._stored)


@cache
def _cores(count: int) -> ThreadPoolExecutor:
    """One pass a core. Threads that share a pass wait for each other after every layer."""
    return ThreadPoolExecutor(count, "frozen", initializer=_work_alone)


def _work_alone() -> None:
    # A thread adopts the process's setting on first use, so that must come first.
    torch.get_num_threads()
    torch.set_num_threads(1)
