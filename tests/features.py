"""A site's cases as made-up features, where a test needs no scans."""

import io

import torch

from shared.compute.encoding import Encoded
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows
from shared.imaging.cases import Case
from source_site.recipes import source_recipe
from source_site.training.fitting import Examples

WIDTH = 96
"""The tiny network's."""


def examples_of(scans, classes=2, **recipe_changes):
    """Take each patient's features, shaped (cases, slices, WIDTH). Classes alternate."""
    rows, truth = Rows(io.BytesIO()), []
    for number, own in enumerate(scans):
        for slices in own:
            name, views = str(len(rows)), {"plain": slices, "other-scanner": slices}
            rows.add(Case(name, f"p{number}", ()), Encoded(name, views, (), ""))
            truth.append(number % classes)
    recipe = source_recipe("default", "tiny").model_copy(update=recipe_changes)
    return Examples(rows, torch.tensor(truth), recipe, Hardware.choose("cpu"))
