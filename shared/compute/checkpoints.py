"""A training loop's state on disk. A damaged checkpoint is a missing one."""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from shared.console.messages import note
from shared.storage.files import write_file

FORMAT_VERSION = 1

_SLOWDOWN_PER_SECOND_OF_SAVING = 67


@dataclass
class Checkpoint:
    path: Path
    module: nn.Module
    optimiser_state: list[Tensor]
    scaler: torch.amp.GradScaler
    seconds_between: float
    """For a small module. One that takes longer to save is saved less often."""
    _due: float = field(init=False)

    def __post_init__(self) -> None:
        self._due = time.monotonic() + self.seconds_between

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, losses: list[float]) -> None:
        started = time.monotonic()
        tensors = {f"module.{name}": it for name, it in self.module.state_dict().items()}
        tensors |= {f"optimiser.{index}": it for index, it in enumerate(self.optimiser_state)}
        for name, value in self.scaler.state_dict().items():
            tensors[f"scaler.{name}"] = torch.from_numpy(np.array(value))
        tensors["losses"] = torch.tensor(losses, dtype=torch.float64)
        tensors["format_version"] = torch.tensor(FORMAT_VERSION)
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_file(self.path, safetensors.torch.save(tensors | {"checksum": _checksum(tensors)}))
        slowdown = 1 + _SLOWDOWN_PER_SECOND_OF_SAVING * (time.monotonic() - started)
        self._due = time.monotonic() + self.seconds_between * slowdown

    def resume(self) -> list[float]:
        """Restore all that was saved, and return the losses of the steps that it covers."""
        for left_by_a_kill in self.path.parent.glob(f".{self.path.name}.*.part"):
            left_by_a_kill.unlink(missing_ok=True)
        try:
            tensors = self._checked(self.path.read_bytes())
        except FileNotFoundError:
            return []
        if tensors is None:
            note("The checkpoint was damaged, or from another version, so this part starts again.")
            return []
        self.module.load_state_dict(_under("module", tensors))
        for index, tensor in enumerate(self.optimiser_state):
            tensor.copy_(tensors[f"optimiser.{index}"])
        self.scaler.load_state_dict({k: v.item() for k, v in _under("scaler", tensors).items()})
        return tensors["losses"].tolist()

    def _checked(self, content: bytes) -> dict[str, Tensor] | None:
        try:
            tensors = safetensors.torch.load(content)
            whole = tensors.pop("checksum").equal(_checksum(tensors))
            known = tensors["format_version"].item() == FORMAT_VERSION
        except (KeyError, safetensors.SafetensorError):
            return None
        shapes = [
            {name: tensor.shape for name, tensor in state.items()}
            for state in (_under("module", tensors), self.module.state_dict())
        ]
        return tensors if whole and known and shapes[0] == shapes[1] else None


def _under(part: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefix = f"{part}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _checksum(tensors: Mapping[str, Tensor]) -> Tensor:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return torch.tensor(checksum)
