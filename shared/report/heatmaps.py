"""A plain scan beside its heat map, with the patient's sides marked."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from shared.console.messages import printable
from shared.metrics.arrays import Floats
from shared.report.page import Picture

_STOPS = (0, 0.2, 0.6, 1)
_RED_GREEN_BLUE_OPACITY = (
    (200, 200, 255, 255),
    (0, 0, 110, 240),
    (40, 40, 0, 60),
    (0, 0, 120, 170),
)
_GAP = 4


def overlay(grey: NDArray[np.uint8], heat: Floats) -> Image.Image:
    """`heat` runs from 0 to 1 over the whole image, at any resolution."""
    scan = Image.fromarray(grey).convert("RGBA")
    spread = Image.fromarray(heat.astype(np.float32)).resize(scan.size, Image.Resampling.BICUBIC)
    channels = [np.interp(np.asarray(spread), _STOPS, each) for each in _RED_GREEN_BLUE_OPACITY]
    colour = Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8))
    return Image.alpha_composite(scan, colour).convert("RGB")


def side_by_side(
    grey: NDArray[np.uint8], heat: Floats, *, size: int, axial: bool, sides_known: bool
) -> Image.Image:
    """Each half fits a square of `size`. Sides that the file does not state get a question mark."""
    scale = size / max(grey.shape)
    height, width = (max(1, round(length * scale)) for length in grey.shape)
    plain = Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC)
    canvas = Image.new("RGB", (2 * size + _GAP, size))
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(max(16, size // 20))
    marks = [("R", 0.02, 0.5, "lm"), ("L", 0.98, 0.5, "rm")]
    if axial:
        marks += [("A", 0.5, 0.02, "mt"), ("P", 0.5, 0.98, "mb")]
    for left, half in ((0, plain), (size + _GAP, overlay(np.asarray(plain), heat))):
        canvas.paste(half, (left + (size - width) // 2, (size - height) // 2))
        for letter, across, down, anchor in marks:
            pen.text(
                (left + across * size, down * size),
                letter if sides_known else f"{letter}?",
                fill="#d6f3ff",
                font=font,
                anchor=anchor,
                stroke_width=1,
                stroke_fill="black",
            )
    return canvas


def stacked(panels: Sequence[tuple[Image.Image, str]], footer: Sequence[str]) -> Image.Image:
    """Put named panels one below another, above some lines of text."""
    width, height = panels[0][0].size
    line = width // 40
    canvas = Image.new("RGB", (width, len(panels) * height + len(footer) * line + _GAP))
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(0.7 * line)
    texts = [(len(panels) * height + at * line, text) for at, text in enumerate(footer)]
    for at, (panel, name) in enumerate(panels):
        canvas.paste(panel, (0, at * height))
        texts.append((at * height, name.replace("–", "-")))
    for top, text in texts:
        place = (2 * _GAP, top + _GAP)
        pen.text(place, printable(text), "white", font, stroke_width=2, stroke_fill="black")
    return canvas


def small_picture(image: Image.Image, caption: str) -> Picture:
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=80)
    return Picture(jpeg.getvalue(), "image/jpeg", caption)
