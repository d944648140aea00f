"""A transfer task as two hospitals would run it: train, export, pin the key, adapt."""

import os
import shutil
from pathlib import Path
from typing import Any

from benchmarks.papers.results import Cell, lock
from benchmarks.papers.scoring import confusion
from benchmarks.sites import Task, labels_of, modality_of, unlabelled_copy
from shared.compute.hardware import Hardware
from shared.keys.keyring import pin
from shared.keys.public import PublicKey
from shared.storage.home import Home, Role
from source_site.export import export
from source_site.training import train
from target_site.adaptation import adapt


def move_in(role: Role, folder: Path, cache: Path | None = None) -> Home:
    """Make `folder` this process's site, so that no real site's folder is touched."""
    os.environ[f"{role.upper()}_SITE_HOME"] = str(folder)
    home = Home.of(role)
    if cache and not (folder / "cache").exists():
        cache.mkdir(parents=True, exist_ok=True)
        (folder / "cache").symlink_to(cache.absolute())
    return home


def transfer(
    task: Task, sites: Path, work: Path, backbone: str, hardware: Hardware, **settings: Any
) -> Cell:
    """`settings` are what `train` and `adapt` both take: the recipe, the steps and the seed."""
    name = "-".join(map(str, [task.source.replace("/", "-"), backbone, *settings.values()]))
    folder, cache = work / "product" / name, work / "product" / "cache"
    bundle, key = folder / "bundle.pt", folder / "bundle.pub"
    with lock(work, name):
        if not key.exists():
            move_in("source", folder / "source", cache)
            data, modality = sites / task.source, modality_of(task.source)
            train(data, modality=modality, backbone=backbone, device=hardware, **settings)
            export(out=bundle)

    target = folder / task.target.replace("/", "-")
    pin(move_in("target", target / "home", cache), key, PublicKey.read(key).fingerprint)
    scans = unlabelled_copy(sites / task.target, target / "scans")
    adapted = adapt(bundle, scans, None, device=hardware, **settings)
    shutil.rmtree(target)

    classes, labels = adapted.bundle.manifest.classes, labels_of(sites / task.target)
    truth = [classes.index(labels[case.id]) for case in adapted.cases]
    return {
        "device": str(hardware),
        "outcome": adapted.findings.outcome,
        "unadapted": confusion(truth, adapted.source_log_probabilities.argmax(axis=1), classes),
        "confusion": confusion(truth, adapted.log_probabilities.argmax(axis=1), classes),
    }
