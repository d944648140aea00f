"""The one training loop. A step depends only on the seed and its number, so a run can resume."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shared.compute.hardware import Hardware
from shared.compute.schedule import Schedule
from shared.console.progress import progress
from shared.errors import Refusal
from shared.networks.capsules import CapsuleLayer
from shared.storage.files import write_file

SECONDS_BETWEEN_CHECKPOINTS = 30

LossAt = Callable[[int, np.random.Generator], Tensor]


class Diverged(Refusal):
    """The loss or the weights stopped being numbers."""


def shuffled_batch(cases: int, schedule: Schedule, step: int, seed: int) -> NDArray[np.int64]:
    """Every case comes once an epoch, in batches that differ in size by at most one."""
    batches = min(schedule.steps_per_epoch(cases), max(1, cases // 2))
    epoch, position = divmod(step, batches)
    return np.random.default_rng([seed, epoch, 1]).permutation(cases)[position::batches]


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
    optimiser = new_optimiser(module, schedule)
    rates = [group["lr"] for group in optimiser.param_groups]
    scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)
    losses = _resume(checkpoint, module, optimiser) if checkpoint else []
    saved_at = time.monotonic()
    with progress(task, steps - len(losses)) as advance, _threads_for(module):
        for step in range(len(losses), steps):
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * schedule.rate_factor(step / steps)
            optimiser.zero_grad()
            loss = loss_at(step, np.random.default_rng([seed, step]))
            scaler.scale(loss).backward()
            scaler.step(optimiser)
            scaler.update()
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                break
            if checkpoint and time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                _save(checkpoint, module, optimiser, losses)
                saved_at = time.monotonic()
            advance(1)
    trained = (it for group in optimiser.param_groups for it in group["params"])
    if not (math.isfinite(sum(losses)) and all(it.isfinite().all() for it in trained)):
        raise Diverged(
            f"{task} diverged at step {len(losses):,}: the loss is no longer a number. No model "
            "was written. Try the default recipe, a larger --batch-size or another --seed."
        )
    return losses


def new_optimiser(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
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
    listed = [{"params": it, "lr": lr, "weight_decay": decay} for (lr, decay), it in groups.items()]
    if schedule.optimiser == "adam":
        return torch.optim.Adam(listed)
    return torch.optim.SGD(listed, momentum=0.9, nesterov=True)


@contextmanager
def _threads_for(module: nn.Module) -> Iterator[None]:
    """A linear top's steps are so small that threads only wait for each other."""
    threads = torch.get_num_threads()
    if not any(isinstance(it, nn.Conv2d | CapsuleLayer) for it in module.modules()):
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _save(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, losses: list[float]
) -> None:
    tensors = {f"module.{name}": tensor for name, tensor in module.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in state.items()}
    tensors["losses"] = torch.tensor(losses, dtype=torch.float64)
    write_file(path, safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()}))


def _resume(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> list[float]:
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return []
    module.load_state_dict({name: tensors[f"module.{name}"] for name in module.state_dict()})
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        if key.startswith("optimiser."):
            _, index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return tensors["losses"].tolist()
