"""Shifts that played no part in setting the fit check's limits, applied to `xray/b`."""

import io
import shutil
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.method.workbench import Workbench, accuracies
from benchmarks.sites import labelled_copy, scans_of
from source_site import recipes as at_source
from target_site import recipes as at_target
from target_site.adaptation.method import adapt_network


def _recompressed(image: Image.Image) -> Image.Image:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=8)
    return Image.open(content)


SHIFTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "Sharpened": lambda it: it.filter(ImageFilter.UnsharpMask(3, 250, 0)),
    "Half the contrast": lambda it: ImageEnhance.Contrast(it).enhance(0.5),
    "A black border": lambda it: ImageOps.expand(it, 40),
    "JPEG quality 8": _recompressed,
    "A quarter of the resolution": lambda it: it.reduce(4),
    "Inverted": ImageOps.invert,
    "Upper half only": lambda it: it.crop((0, 0, it.width, it.height // 2)),
}


def try_shift(bench: Workbench, name: str) -> dict:
    folder, original = bench.work / f"shift-{list(SHIFTS).index(name)}", bench.sites / "xray/b"
    scans = scans_of(original)[::4]
    labelled_copy(original, folder, scans)
    for scan in scans:
        with Image.open(original / scan.file) as image:
            SHIFTS[name](image).save(folder / scan.file, "PNG")
    model = bench.model("xray/c", 0, at_source.DEFAULT)
    site = bench.site(str(folder), model)
    adapted = adapt_network(model, site.rows(), at_target.DEFAULT, (), 0)
    shutil.rmtree(folder)
    return {
        "before": accuracies(site.truth, model.source_log_probabilities(adapted.by_source)),
        "after": accuracies(site.truth, adapted.log_probabilities),
        "review": 100 * float(np.mean(~adapted.check.usable.numpy())),
    }
