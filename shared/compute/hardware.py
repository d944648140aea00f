"""Where a job runs, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from shared.compute import team
from shared.compute.memory import reuse_small_blocks
from shared.errors import Refusal, WrongUsage


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """The backbone's precision. Small layers above it stay in float32."""

    @classmethod
    def choose(cls, name: "str | Self" = "auto") -> "Hardware":
        """Under torchrun this returns in the first process alone. The others lend to it."""
        reuse_small_blocks()
        hardware = cls._named(name.lower()) if isinstance(name, str) else name
        if team.launched():
            team.join(hardware.device)
            if not team.is_first():
                from shared.compute.lending import lend

                lend(hardware.device)
        return hardware

    @classmethod
    def _named(cls, name: str) -> Self:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise WrongUsage(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
            return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32)
        device = torch.device("cuda" if name == "auto" else name)
        if (device.index or 0) >= torch.cuda.device_count():
            raise Refusal(f"PyTorch sees no GPU {name}. Check the driver, or use --device cpu.")
        if team.launched() and device.index is None:
            device = torch.device("cuda", team.own_gpu())
        torch.backends.cudnn.deterministic = True
        native = torch.cuda.get_device_capability(device) >= (8, 0)
        return cls(device, torch.bfloat16 if native else torch.float16)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def send(self, tensor: Tensor) -> Tensor:
        """Copy to the device without waiting for the work that is queued there."""
        if self.on_gpu and tensor.is_cpu and not tensor.requires_grad:
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=self.on_gpu)

    def mixed_precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.on_gpu else "the processor"
        return f"{name}, in {str(self.dtype).removeprefix('torch.')}"


@contextmanager
def refusing_if_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise Refusal(
            "The GPU has too little free memory for this job. Stop what else runs on it, "
            "train with a smaller --batch-size, or use --device cpu."
        ) from None
