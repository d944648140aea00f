"""PNG files of exactly what the network would see."""

import re
from pathlib import Path, PurePosixPath

from PIL import Image

from shared.imaging.cases import Case, Pixels
from shared.storage.files import replacing

_LONGEST_NAME = 200
_SLICE_PREVIEW = re.compile(r"\d{3,} (image|slice) ")


def write_previews(folder: Path, case: Case, pixels: Pixels) -> None:
    """A lone image is `CASE.png`. A CT's slices are `CASE/001 image 14.png` and on, head first."""
    # A UID is text from a file's header, and must not steer the path.
    parts = [_safe(case.id)] if case.source.kind == "dicom" else PurePosixPath(case.id).parts
    base = folder.joinpath(*parts)
    # Those of a series that was chosen before would pass for this one's.
    for earlier in base.glob("*.png"):
        if _SLICE_PREVIEW.match(earlier.name):
            earlier.unlink()
    for at, (image, name) in enumerate(zip(pixels.images, pixels.slice_names, strict=True), 1):
        path = base.with_name(f"{base.name}.png")
        if len(pixels.images) > 1:
            path = base / f"{at:03} {_safe(name)}.png"
        with replacing(path) as file:
            Image.fromarray(image).save(file, "PNG", compress_level=1)


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9. -]|^\.", "-", text)[:_LONGEST_NAME]
