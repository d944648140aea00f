"""How long a job will take, from its arithmetic and a glance at this machine's rate."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from shared.compute import team
from shared.compute.hardware import Hardware
from shared.compute.schedule import Schedule
from shared.console.messages import note
from shared.imaging.cases import Case
from shared.names import BackboneName

MULTIPLY_ADDS: dict[BackboneName, float] = {
    "dinov2-small": 4.1e9,
    "resnet50": 4.1e9,
    "resnet18": 1.8e9,
    "covid-caps": 4.6e9,
    "tiny": 4.4e6,
}
TRAINED_PASS = 4
"""A pass with its gradient, in frozen passes."""

_SLABS_OF_A_CHEST = 60
_LEAST_WORK_TO_TIME = 1e12
_UNITS = (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1))


@dataclass(frozen=True)
class Forecast:
    """Counts the backbone's work alone. Decoding and the layers above come on top."""

    backbone: BackboneName
    hardware: Hardware
    training_passes: float | None
    """None where the backbone is frozen."""

    def announce(self, unencoded_images: int) -> None:
        passes = unencoded_images if self.training_passes is None else self.training_passes
        work = passes * MULTIPLY_ADDS[self.backbone]
        if work >= _LEAST_WORK_TO_TIME:
            seconds = work / _rate(self.hardware) / team.size()
            note(f"Estimated time: about {_spoken(seconds)}, plus decoding.")


def images_in(case: Case) -> int:
    """A guess from the headers, since a study's slabs are only chosen as it is decoded."""
    source = case.source
    if source.array is not None:
        slices = len(source.array) if source.array.ndim == 3 else 1
    else:
        slices = _SLABS_OF_A_CHEST if source.kind == "nifti" else len(source.planes)
    return max(1, min(slices, _SLABS_OF_A_CHEST))


def passes_to_train(cases: Sequence[Case], schedule: Schedule, each_case: float) -> float:
    """`each_case` is what a step spends on one. A study is first searched for telling slices."""
    searched = sum(images_in(case) - 1 for case in cases) / max(1, len(cases))
    drawn = schedule.length(len(cases)) * min(schedule.batch_size, len(cases))
    return drawn * (each_case + searched)


def _rate(hardware: Hardware) -> float:
    side = 4096 if hardware.on_gpu else 1024
    matrix, times = torch.ones(side, side, dtype=hardware.dtype, device=hardware.device), []
    for _ in range(3):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - started)
    return side**3 / min(times)


def _spoken(seconds: float) -> str:
    unit, length = next((it for it in _UNITS if seconds >= 2 * it[1]), _UNITS[-1])
    return f"{max(2, round(seconds / length))} {unit}"
