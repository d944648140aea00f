"""The one training loop. A step depends only on the seed and its number, so a run can resume."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shared.compute import team
from shared.compute.checkpoints import Checkpoint
from shared.compute.hardware import Hardware, refusing_if_out_of_memory
from shared.compute.memory import reusing_all_blocks
from shared.compute.optimiser import Optimiser
from shared.compute.schedule import Schedule
from shared.console.messages import note
from shared.console.progress import progress
from shared.errors import Refusal
from shared.networks.backbone import Backbone
from shared.networks.capsules import CapsuleLayer

SECONDS_BETWEEN_CHECKPOINTS = 1.5

_STEPS_AHEAD_OF_A_GPU = 16

LossAt = Callable[[int, np.random.Generator], Tensor | Iterator[Tensor]]
"""Gives a step's loss, or yields its terms, so that each one's memory is freed before the next."""


class Diverged(Refusal):
    """The loss or the weights stopped being numbers."""


def shuffled_batch(cases: int, schedule: Schedule, step: int, seed: int) -> NDArray[np.int64]:
    """Every case comes once an epoch, in batches that differ in size by at most one."""
    batches = min(schedule.steps_per_epoch(cases), max(1, cases // 2))
    epoch, position = divmod(step, batches)
    return _order(cases, seed, epoch)[position::batches].copy()


@lru_cache(maxsize=4)
def _order(cases: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, 1]).permutation(cases)


def optimise(
    module: nn.Module,
    loss_at: LossAt,
    schedule: Schedule,
    steps: int,
    *,
    hardware: Hardware,
    seed: int,
    task: str,
    checkpoint: Path | None = None,
) -> list[float]:
    """Train what requires a gradient, and return each step's loss.

    All that `loss_at` remembers between steps must be in `module`'s state.
    """
    optimiser = Optimiser(module, schedule)
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
    saved = checkpoint and Checkpoint(
        checkpoint, module, optimiser.state, scaler, SECONDS_BETWEEN_CHECKPOINTS
    )
    losses = saved.resume() if saved else []
    gradient, unread = _Gradient(module, loss_at, scaler, seed), []
    with progress(task, steps - len(losses)) as advance, _tuned_for(module):
        for step in range(len(losses), steps):
            with refusing_if_out_of_memory():
                optimiser.zero_grad()
                unread.append(gradient.at(step))
                scaler.step(optimiser, schedule.rate_factor(step / steps))  # type: ignore[arg-type]
                scaler.update()
            # Reading a loss waits for the GPU, which then waits for the next batch.
            if hardware.on_gpu and len(unread) < _STEPS_AHEAD_OF_A_GPU and step < steps - 1:
                continue
            losses += torch.stack(unread).tolist()
            if not all(map(math.isfinite, losses[-len(unread) :])):
                break
            if saved and saved.due:
                saved.save(losses)
            advance(len(unread))
            unread.clear()
    trained = [it.isfinite().all() for it in optimiser.parameters]
    if not (math.isfinite(sum(losses)) and torch.stack(trained).all()):
        at = next((at for at, loss in enumerate(losses, 1) if not math.isfinite(loss)), steps)
        raise Diverged(
            f"{task} diverged at step {at:,}: the loss is no longer a number. No model "
            "was written. Try the default recipe, a larger --batch-size or another --seed."
        )
    return losses


class _Gradient:
    """Works out a step's gradient. If the GPU is too small, it does so again with less memory."""

    def __init__(
        self, module: nn.Module, loss_at: LossAt, scaler: torch.amp.GradScaler, seed: int
    ) -> None:
        self._module, self._loss_at, self._scaler, self._seed = module, loss_at, scaler, seed
        self._backbones = [it for it in module.modules() if isinstance(it, Backbone)]
        norms = (it for it in module.modules() if isinstance(it, nn.BatchNorm1d | nn.BatchNorm2d))
        self._statistics = [buffer for norm in norms for buffer in norm.buffers() if buffer.ndim]
        self._before = [it.clone() for it in self._statistics]

    def at(self, step: int) -> Tensor:
        if team.size() == 1 and any(not it.short_of_memory for it in self._backbones):
            _copy(self._statistics, into=self._before)
            with suppress(torch.OutOfMemoryError):
                return self._attempt(step)
            note("The GPU is short of memory, so layers are recomputed. The result is the same.")
            _copy(self._before, into=self._statistics)
            self._module.zero_grad()
            for backbone in self._backbones:
                backbone.short_of_memory = True
        return self._attempt(step)

    def _attempt(self, step: int) -> Tensor:
        loss, terms = self._loss_at(step, np.random.default_rng([self._seed, step])), []
        for term in [loss] if isinstance(loss, Tensor) else loss:
            self._scaler.scale(term).backward()
            terms.append(term.detach())
        return sum(terms[1:], terms[0])


def _copy(tensors: list[Tensor], into: list[Tensor]) -> None:
    if tensors:
        torch._foreach_copy_(into, tensors)


@contextmanager
def _tuned_for(module: nn.Module) -> Iterator[None]:
    if any(isinstance(it, nn.Conv2d | CapsuleLayer) for it in module.modules()):
        with reusing_all_blocks():
            yield
        return
    # A linear top's steps are so small that threads only wait for each other.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
