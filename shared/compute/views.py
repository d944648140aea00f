"""The ways in which a case is shown to the network."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from torch import Tensor
from torch.nn import functional

from shared.networks.backbone import INPUT_SIZE

View = Literal["plain", "other-scanner", "rotated"]
VIEWS_VERSION = 1
CROP_SOURCE_SIZE = 256

Grey = NDArray[np.uint8]


def show(images: Grey, view: View, digest: str) -> Grey:
    """The scan's content seeds the view, so every run can share it through the cache."""
    if view == "rotated":
        middle = len(images) // 2
        return np.rot90(images[middle : middle + 1], quarter_turns(digest), axes=(1, 2))
    if view == "other-scanner":
        return _as_another_scanner(images, np.random.default_rng(int(digest[:16], 16)))
    return images


def quarter_turns(digest: str) -> int:
    return 1 + int(digest[-8:], 16) % 3


def random_crops(pixels: Tensor, random: np.random.Generator) -> Tensor:
    """The papers' augmentation: 224 pixels out of 256."""
    if pixels.shape[-1] != CROP_SOURCE_SIZE:
        grey = pixels[:, None].float()
        pixels = functional.interpolate(grey, CROP_SOURCE_SIZE, mode="bilinear")[:, 0]
        pixels = pixels.round().to(torch.uint8)
    corners = random.integers(CROP_SOURCE_SIZE - INPUT_SIZE + 1, size=(2, len(pixels)))
    rows, columns = torch.from_numpy(corners).to(pixels.device, non_blocking=True)
    windows = pixels.unfold(1, INPUT_SIZE, 1).unfold(2, INPUT_SIZE, 1)
    return windows[torch.arange(len(pixels), device=pixels.device), rows, columns]


def _as_another_scanner(images: Grey, random: np.random.Generator) -> Grey:
    """Another field of view, tone curve, reconstruction kernel and dose, alike for all slices."""
    size = images.shape[-1]
    width = random.uniform(0.8, 1)
    height = min(1, width * random.uniform(0.92, 1.08))
    left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
    box = (left * size, top * size, min(1, left + width) * size, min(1, top + height) * size)

    tone = np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.6, 0.6))
    tone += random.uniform(-0.9, 0.9) * (tone**2 * (3 - 2 * tone) - tone)
    tone = 255 * (random.uniform(0, 0.12) + random.uniform(0.75, 1) * tone)
    blur, noise = ImageFilter.GaussianBlur(random.uniform(0, 1.4)), random.uniform(0, 10)

    def imitate(image: Grey) -> Grey:
        framed = Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC, box)
        toned = tone[np.asarray(framed.filter(blur))]
        noisy = toned + noise * random.standard_normal(toned.shape, np.float32)
        return np.asarray(noisy.clip(0, 255).round(), np.uint8)

    return np.stack([imitate(image) for image in images])
