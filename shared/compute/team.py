"""The processes that torchrun starts. The first runs the job; the others only lend arithmetic.

So one process reads scans and writes files. Orders travel as JSON and the rest as bare tensors.
"""

import atexit
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

_LONGEST_WAIT = timedelta(days=30)
"""The others wait through all that the first does alone. Its death ends their wait at once."""


@dataclass
class _State:
    size: int = 1
    rank: int = 0
    mid_order: bool = False


_state = _State()


def launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def own_gpu() -> int:
    return int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()


def join(device: torch.device) -> None:
    if _state.size > 1:
        return
    backend = "gloo"
    if device.type == "cuda":
        torch.cuda.set_device(device)
        if int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count():
            backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_LONGEST_WAIT)
    _state.size, _state.rank = distributed.get_world_size(), distributed.get_rank()
    atexit.register(_leave)


def size() -> int:
    return _state.size


def is_first() -> bool:
    return _state.rank == 0


@contextmanager
def ordering(task: str, **details: Any) -> Iterator[None]:
    """Have the others do their part of `task`, while this process does its own in the block."""
    _state.mid_order = True
    text = torch.tensor(list(json.dumps([task, details]).encode()), dtype=torch.uint8)
    from_first(torch.tensor(len(text)))
    from_first(text)
    yield
    _state.mid_order = False


def next_order() -> tuple[str, dict[str, Any]]:
    text = torch.empty(int(from_first(torch.tensor(0))), dtype=torch.uint8)
    task, details = json.loads(from_first(text).numpy().tobytes())
    return task, details


def from_first(tensor: Tensor) -> Tensor:
    """The first's tensor, which overwrites each other's."""
    tensor = tensor.contiguous()
    distributed.broadcast(tensor, 0)
    return tensor


def total(tensor: Tensor) -> Tensor:
    distributed.all_reduce(tensor)
    return tensor


def share(count: int) -> slice:
    """This process's rows, out of `count`. Each row has exactly one owner."""
    return slice(count * _state.rank // _state.size, count * (_state.rank + 1) // _state.size)


def assembled(own: Tensor, count: int) -> Tensor:
    """Every process's share of `count` rows, in order."""
    rows = own.new_zeros(count, *own.shape[1:], dtype=torch.float32)
    rows[share(count)] = own
    return total(rows).to(own.dtype)


def _leave() -> None:
    if _state.mid_order:
        return
    if is_first():
        with ordering("stop"):
            pass
    distributed.destroy_process_group()
