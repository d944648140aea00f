"""A ResNet in 8-bit integers: much faster than bfloat16, and less exact.

Every scale comes from the weights and from generated patterns. So the bundle needs no
statistics of patients, and a scan's result depends on no other scan.
"""

from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from shared.networks.backbone import INPUT_SIZE
from shared.networks.convolutions import Folded, Trainable
from shared.networks.resnet import ResNet

INTEGERS_VERSION = 2

_HEADROOM = 1.1
"""Over the patterns' strongest response. Clipping a few peaks costs less than coarser steps."""
_SIGNED_ZERO = 128
_SCALING_PATTERNS = 4


def supported() -> bool:
    """Without VNNI, 8-bit products overflow and are no faster."""
    return torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()


@torch.no_grad()
def in_integers(backbone: ResNet, dtype: torch.dtype) -> ResNet:
    """The stem and the first block stay in `dtype`: they would cause most of the error."""
    exact = _on_grey(backbone, dtype)
    seen: list[_Watched] = []
    watched = exact.with_steps(lambda step: _Watched(step, seen))
    watched(patterns(_SCALING_PATTERNS, seed=0))
    twin = watched.with_steps(lambda step: _IntegerStep(step, backbone.images_at_once))
    last_exact, *_, last = (step for step in seen if step.shortcut)

    def enter(maps: Tensor) -> Tensor:
        maps = exact.blocks[0](maps)
        torch.add(maps.new_tensor(0.5), maps, alpha=1 / last_exact.outputs.step, out=maps)
        return maps.clamp_(max=255).to(torch.uint8)

    twin.stem = exact.stem
    twin.blocks = [enter, *twin.blocks[1:], lambda maps: maps.float().mul_(last.outputs.step)]
    return twin


def _on_grey(backbone: ResNet, dtype: torch.dtype) -> ResNet:
    """Each colour is a line in the grey level, so the stem needs two channels, not three.

    The second is all ones, and carries the lines' offsets, which the padding lacks.
    """
    assert isinstance(backbone.stem, Trainable)
    twin, stem = backbone.frozen(dtype), Folded.of(backbone.stem, torch.float32)
    middle, above = backbone.colour(torch.tensor([128, 129]).view(2, 1, 1, 1) / 255)
    weight = torch.stack([(stem.weight * it).sum(dim=1) for it in (above - middle, middle)], dim=1)
    weight = weight.to(dtype, memory_format=torch.channels_last)
    twin.stem = replace(stem, weight=weight, bias=stem.bias.to(dtype))
    twin.colour = lambda grey: torch.cat([255 * grey - 128, torch.ones_like(grey)], dim=1)  # type: ignore[method-assign]
    return twin


@dataclass(frozen=True)
class _Coding:
    """A value is (byte - zero) × step."""

    step: float
    zero: int


class _Watched:
    """Notes the range of what goes into a step and what comes out."""

    def __init__(self, step: Folded, seen: list["_Watched"]) -> None:
        self.step = step
        seen.append(self)

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        self.shape, self.inputs = maps.shape[1:], _coding(maps)
        self.mean_input = maps.mean(dim=(0, 2, 3)).float()
        self.shortcut = None if shortcut is None else _coding(shortcut)
        outputs = self.step(maps, shortcut)
        self.outputs = _coding(outputs)
        return outputs


class _IntegerStep:
    """Zero points are folded into the bias, since oneDNN has no fast kernel that takes them."""

    def __init__(self, seen: _Watched, images_at_once: int) -> None:
        step, inputs, outputs = seen.step, seen.inputs, seen.outputs
        weight = step.weight.float()
        steps = weight.abs().amax(dim=(1, 2, 3)).clamp(min=1e-12) / 127
        weight = weight / steps[:, None, None, None]
        whole = weight.round().to(torch.int8)
        # What rounding the weights takes from a typical output goes back in through the bias.
        lost = steps * ((weight - whole).sum(dim=(2, 3)) @ seen.mean_input)
        scales, bias = steps * inputs.step / outputs.step, (step.bias + lost) / outputs.step
        bias += outputs.zero
        if seen.shortcut:
            self._shortcut_scale = seen.shortcut.step / outputs.step
            bias -= seen.shortcut.zero * self._shortcut_scale
        geometry, shape = (step.stride, step.padding, [1, 1], 1), (images_at_once, *seen.shape)
        packed = torch.ops.onednn.qconv_prepack(whole, scales, 1.0, 0, *geometry, shape)
        self._weights = 1.0, 0, packed, scales, torch.zeros_like(scales, dtype=torch.long)
        self._rest = bias, *geometry, 1.0, 0, None

    def __call__(self, maps: Tensor, shortcut: Tensor | None = None) -> Tensor:
        # Saturating at byte 0 is the ReLU.
        kernel, nothing_after = torch.ops.onednn.qconv2d_pointwise, ("none", (), "")
        if shortcut is None:
            outputs: Tensor = kernel.default(maps, *self._weights, *self._rest, *nothing_after)
        else:
            adding = self._shortcut_scale, 0, "sum", 1.0
            outputs = kernel.binary(
                maps, *self._weights, shortcut, *self._rest, *adding, *nothing_after
            )
        return outputs


def _coding(maps: Tensor) -> _Coding:
    lowest, highest = (it.item() for it in maps.permute(0, 2, 3, 1).aminmax())
    coding = _Coding(_HEADROOM * max(highest, -lowest, 1e-6) / 255, 0)
    return replace(coding, step=2 * coding.step, zero=_SIGNED_ZERO) if lowest < 0 else coding


def patterns(count: int, seed: int) -> Tensor:
    """Clouds with a scan's falling spectrum, crossed by edges from soft to sharp."""
    random = np.random.default_rng(seed)
    rows, columns = np.fft.fftfreq(INPUT_SIZE), np.fft.rfftfreq(INPUT_SIZE)
    frequencies = np.hypot(rows[:, None], columns) + 1 / INPUT_SIZE

    def cloud(smoothness: float) -> np.ndarray:
        noise = np.fft.rfft2(random.normal(size=(INPUT_SIZE, INPUT_SIZE)))
        field = np.fft.irfft2(noise / frequencies**smoothness)
        return np.asarray((field - field.mean()) / field.std())

    edges = islice(cycle([(20, 2), (50, 5), (80, 20), (100, 50)]), count)
    images = [128 + 40 * cloud(1.5) + step * np.tanh(sharp * cloud(2.5)) for step, sharp in edges]
    return torch.from_numpy(np.stack(images).clip(0, 255).astype(np.uint8))
