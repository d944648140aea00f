"""A target site with phantoms, and with a source's tiny model adapted to them."""

import csv
from dataclasses import dataclass
from pathlib import Path

from shared.keys.keyring import pin
from shared.storage.home import Home
from source_site.export import export
from source_site.training import Training, train
from target_site.adaptation import adapt


@dataclass(frozen=True)
class Hospital:
    home: Path
    training: Training
    source: Path
    adapted: Path
    scans: Path


def set_up(root, **options):
    """Train on `root/a` and adapt to `root/b`, in the site folders of the environment."""
    training = train(root / "a", modality="ct", **{"backbone": "tiny", "steps": 60} | options)
    sent = export(out=root / "bundle.pt")
    home = Home.of("target")
    pin(home, sent.key_path, sent.bundle.signer)
    adapt(sent.path, root / "b", root / "adapted.pt", steps=2)
    return Hospital(home.root, training, sent.path, root / "adapted.pt", root / "b")


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as sheet:
        return list(csv.DictReader(sheet))


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as sheet:
        writer = csv.DictWriter(sheet, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)
