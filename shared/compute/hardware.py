"""Where a job runs, and in what precision."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import torch

from shared.errors import Refusal, WrongUsage


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """The backbone's precision. Small layers above it stay in float32."""

    @classmethod
    def choose(cls, name: "str | Self" = "auto") -> "Hardware":
        if not isinstance(name, str):
            return name
        name = name.lower()
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise WrongUsage(f"There is no device {name!r}. Use auto, cpu, cuda or cuda:N.")
        if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
            native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
            return cls(torch.device("cpu"), torch.bfloat16 if native else torch.float32)
        device = torch.device("cuda" if name == "auto" else name)
        if (device.index or 0) >= torch.cuda.device_count():
            raise Refusal(f"PyTorch sees no GPU {name}. Check the driver, or use --device cpu.")
        torch.backends.cudnn.deterministic = True
        native = torch.cuda.get_device_capability(device) >= (8, 0)
        return cls(device, torch.bfloat16 if native else torch.float16)

    @property
    def images_at_once(self) -> int:
        """What a frozen backbone takes in a pass: few enough for a processor's cache."""
        return 64 if self.device.type == "cuda" else 8

    def mixed_precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def __str__(self) -> str:
        on_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if on_gpu else "the processor"
        return f"{name}, in {str(self.dtype).removeprefix('torch.')}"
