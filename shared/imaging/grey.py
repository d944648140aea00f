"""Steps that every format shares, so that one scan gives one picture however it was saved."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.imaging.limits import Unreadable

Grey = NDArray[np.uint8]

_SAMPLE_SIDE = 128


def shrink_factor(shape: tuple[int, ...], size: int | None) -> int:
    """The largest of JPEG's own scales that leaves both sides at least `size` long."""
    return next((factor for factor in (8, 4, 2) if size and min(shape) // factor >= size), 1)


def shrink(grey: Grey, size: int | None) -> Grey:
    factor = shrink_factor(grey.shape, size)
    return grey if factor == 1 else np.asarray(Image.fromarray(grey).reduce(factor))


def sample(image: NDArray[Any]) -> NDArray[Any]:
    """An even grid of pixels, enough to judge the whole by."""
    return image[:: -(-image.shape[0] // _SAMPLE_SIDE), :: -(-image.shape[1] // _SAMPLE_SIDE)]


def window(values: NDArray[Any], low: float, high: float) -> Grey:
    scaled: NDArray[np.float32] = np.subtract(values, low, dtype=np.float32)
    scaled *= 255 / (high - low)
    scaled += 0.5
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    """From darkest to brightest, less outliers such as a burnt-in marker."""
    if not values.size or not np.isfinite(values).all():
        raise Unreadable("its pixels are missing or are not numbers")
    least, low, high, most = map(float, np.percentile(values, [0, 0.5, 99.5, 100]))
    if low == high:
        raise Unreadable("the image is blank")
    margin = (high - low) / 4
    return (low if least < low - margin else least), (high if most > high + margin else most)


def stretch(image: NDArray[Any]) -> Grey:
    """Bring an image that states no window to 8 bits. One that has 8 bits is left as it is."""
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise Unreadable("some of its pixels are not numbers")
    return window(image, *value_range(sample(image)))


def check_not_blank(grey: Grey) -> None:
    """Blank means that all but a few pixels lie within three neighbouring grey levels."""
    counts = np.bincount(sample(grey).ravel(), minlength=256)
    if (counts[:-2] + counts[1:-1] + counts[2:]).max() > 0.995 * counts.sum():
        raise Unreadable("the image is blank")
