import numpy as np
import pytest
from PIL import Image

from shared.sheets.writing import write_sheet


@pytest.fixture(scope="session")
def write_scans():
    """Random blotches, each unlike any other. `lesion` brightens a patch in the class "ill"."""

    def write(folder, patients, *, lesion, each=1, seed=0, prefix="p"):
        random, rows = np.random.default_rng(seed), []
        folder.mkdir(parents=True, exist_ok=True)
        for patient, scan in np.ndindex(patients, each):
            grey = random.uniform(40, 140, (7, 7))
            grey[2:5, 2:5] += lesion * (patient % 2)
            name = f"{prefix}{patient}-{scan}.png"
            image = Image.fromarray(grey.astype(np.uint8))
            image.resize((56, 56), Image.Resampling.NEAREST).save(folder / name)
            rows.append((name, ("normal", "ill")[patient % 2], f"{prefix}{patient}"))
        write_sheet(folder / "labels.csv", ["file", "label", "patient"], rows)
        return folder

    return write
