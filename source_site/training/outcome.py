"""What either way of training hands back, and how it is kept as a run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shared.bundle.manifest import Manifest
from shared.compute.likeness import Spread
from shared.networks.network import Network
from source_site.runs import Run, RunCase, finish_run
from source_site.training.evidence import keep_evidence
from source_site.training.fitting import Examples
from source_site.training.validation import Split, Validation


@dataclass(frozen=True)
class Outcome:
    network: Network
    manifest: Manifest
    aggregate: Spread | None
    parts: Split
    losses: list[float]
    validation: Validation


def keep_run(
    folder: Path, outcome: Outcome, examples: Examples, seed: int, ancestors: list[Run]
) -> Run:
    """`ancestors` are the runs that this one started from, the nearest first."""
    rows, parts = examples.rows, outcome.parts
    tensors: dict[str, NDArray[np.float32]] = outcome.network.tensors()
    if spread := outcome.aggregate:
        tensors |= {"aggregate.mean": spread.mean.numpy(), "aggregate.scale": spread.scale.numpy()}
    unseen = parts.held_out[~examples.met_before[parts.held_out]]
    evidence = keep_evidence(folder, outcome.network, examples, parts.members, unseen)
    held_out = np.isin(np.arange(len(rows)), unseen).tolist()
    return finish_run(
        folder,
        tensors,
        manifest=outcome.manifest,
        recipe=examples.recipe,
        seed=seed,
        started_from=ancestors[0].id if ancestors else None,
        evidence=evidence,
        cases=[
            RunCase(id=case.id, patient=case.patient, digest=digest, label=truth, held_out=spared)
            for case, digest, truth, spared in zip(
                rows.cases, rows.digests, examples.truth.tolist(), held_out, strict=True
            )
        ],
    )
