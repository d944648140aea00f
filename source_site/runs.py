"""Training runs, as the source keeps them. A run names patients, and never leaves the site."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from shared.bundle.manifest import Manifest, Sha256
from shared.errors import Refusal
from shared.schema import Record
from shared.storage.files import write_file
from shared.storage.home import Home
from shared.storage.records import save_record
from source_site.recipes import SourceRecipe

FEWEST_PATIENTS_TO_ATTACK = 10
"""Of those trained on, and of those held out."""
EVIDENCE_FILE = "evidence.safetensors"
_RECORD, _WEIGHTS, _NEWEST = "run.json", "model.safetensors", "newest"

Evidence = dict[str, NDArray[Any]]


class RunCase(Record):
    id: str
    patient: str
    digest: str
    label: int
    held_out: bool
    """Whether the exported model never trained on this patient."""


class RunRecord(Record):
    format_version: Literal[1] = 1
    manifest: Manifest
    recipe: SourceRecipe
    seed: int
    started_from: str | None = None
    weights: Sha256
    evidence: Sha256 | None
    """What the membership test needs, where there were patients enough for one."""
    cases: tuple[RunCase, ...]


@dataclass(frozen=True)
class Run:
    id: str
    folder: Path
    record: RunRecord

    @property
    def manifest(self) -> Manifest:
        return self.record.manifest

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        return self._load(_WEIGHTS, self.record.weights)

    def evidence(self) -> Evidence:
        return self._load(EVIDENCE_FILE, self.record.evidence)

    def _load(self, name: str, sha256: str | None) -> dict[str, NDArray[Any]]:
        path = self.folder / name
        content = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(content).hexdigest() != sha256:
            raise Refusal(f"Run {self.id}: {name} is damaged or missing. Train it again.")
        return safetensors.numpy.load(content)


def begin_run(home: Home, run_id: str) -> Path:
    """Make this the newest run, and return its folder."""
    write_file(home.folder("runs") / _NEWEST, run_id)
    return home.folder(f"runs/{run_id}")


def finish_run(folder: Path, tensors: dict[str, NDArray[np.float32]], **fields: object) -> Run:
    """The record comes last: a run is finished once it exists."""
    content = safetensors.numpy.save(tensors)
    record = RunRecord.model_validate(fields | {"weights": hashlib.sha256(content).hexdigest()})
    write_file(folder / _WEIGHTS, content)
    save_record(folder / _RECORD, record)
    return Run(folder.name, folder, record)


def finished_run(home: Home, run_id: str | None = None) -> Run:
    """Open a run, by default the newest."""
    runs = home.folder("runs")
    if run_id is None:
        if not (runs / _NEWEST).exists():
            raise Refusal(f"There is no run here yet. Run `{home.command} train` first.")
        run_id = (runs / _NEWEST).read_text()
    finished = sorted(path.parent.name for path in runs.glob(f"*/{_RECORD}"))
    if run_id not in finished:
        others = f"name a finished run: {', '.join(finished)}" if finished else "train afresh"
        if run_id in (path.name for path in runs.iterdir() if path.is_dir()):
            raise Refusal(
                f"Run {run_id} is unfinished. Run the same `{home.command} train` again to "
                f"finish it, or {others}."
            )
        raise Refusal(f"There is no run {run_id}. Check the id, or {others}.")
    try:
        record = RunRecord.model_validate_json((runs / run_id / _RECORD).read_bytes())
    except ValidationError:
        raise Refusal(
            f"Run {run_id} is damaged, or was written by a later cp3net. Train again, or upgrade."
        ) from None
    return Run(run_id, runs / run_id, record)


def lineage(home: Home, run_id: str | None) -> list[Run]:
    """A run, then the one that it started from, and so on."""
    runs = []
    while run_id:
        runs.append(finished_run(home, run_id))
        run_id = runs[-1].record.started_from
    return runs
