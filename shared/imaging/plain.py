"""PNG, JPEG, TIFF and BMP, told apart by content and never by name."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from shared.imaging.grey import shrink, shrink_factor
from shared.imaging.limits import MOST_PIXELS, Unreadable, check_size

_WHITE_IS_ZERO = 0


def open_image(path: Path) -> Image.Image:
    """Parse the header alone."""
    try:
        # TIFF is last because naming it makes Pillow import every plug-in.
        return Image.open(path, formats=("JPEG", "PNG", "BMP", "TIFF"))
    except Image.DecompressionBombError:
        raise Unreadable(f"it is over the limit of {MOST_PIXELS:,} pixels") from None


def read_image(path: Path, size: int | None) -> NDArray[Any]:
    """Upright grey values: shrunk towards `size` if they have 8 bits, else as stored."""
    with open_image(path) as image:
        check_size(image.height, image.width)
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise Unreadable("it has several pages; save a volume as DICOM or NIfTI")
        factor = shrink_factor(image.size, size)
        drafted = factor > 1 and image.draft("L", (image.width // factor, image.height // factor))
        negative = (
            image.format == "TIFF"
            and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        )
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow inverts only 8-bit images itself.
            values = np.asarray(image)
            return values.max() - values if negative else values
        grey = np.asarray(_on_black(image))
        return grey if drafted else shrink(grey, size)


def _on_black(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "L" else image.convert("L")
