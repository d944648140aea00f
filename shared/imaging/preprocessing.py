"""The one way from a grey image to the network's input."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.bundle.manifest import Preprocessing


def prepare(grey: NDArray[np.uint8], preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """Take an upright, windowed image of any size, with bones bright."""
    size = (preprocessing.size, preprocessing.size)
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC, reducing_gap=2))
