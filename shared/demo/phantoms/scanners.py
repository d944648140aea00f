"""What a scanner makes of an anatomy: its blur, kernel, noise and calibration."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

ScannerName = Literal["a", "b"]


@dataclass(frozen=True)
class Scanner:
    model: str
    kernel: str
    kilovolts: int
    field_of_view_mm: float
    size: int
    slices: tuple[int, int]
    """The fewest and the most in a study; fewer slices are thicker."""
    blur_mm: float
    edge_gain: float
    noise_hu: float
    grain_mm: float
    air_bias_hu: float
    """The calibration error in air. It falls to nothing in water."""

    def acquire(self, tissue: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.int16]:
        pixel_mm = self.field_of_view_mm / len(tissue)
        image = gaussian_filter(tissue, self.blur_mm / pixel_mm)
        if self.edge_gain:
            image += self.edge_gain * (image - gaussian_filter(image, 2.5 / pixel_mm))
        image -= self.air_bias_hu * image / 1000
        noise = rng.standard_normal(image.shape, dtype=np.float32)
        noise = gaussian_filter(noise, self.grain_mm / pixel_mm)
        image += noise * (self.noise_hu / noise.std())
        stored: NDArray[np.int16] = np.rint(image).clip(-1024, 3071).astype(np.int16)
        return stored


SCANNERS: dict[ScannerName, Scanner] = {
    "a": Scanner("Phantom A", "SHARP", 120, 380, 160, (20, 24), 0.8, 0.4, 15, 0.5, 0),
    "b": Scanner("Phantom B", "SOFT", 80, 430, 144, (16, 20), 1.6, 0.0, 25, 1.2, 45),
}
