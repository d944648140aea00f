"""What a run keeps for the membership test, so that `export` needs neither scans nor cache."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from shared.compute.inference import read
from shared.metrics.arrays import numbered
from shared.networks.network import Network
from shared.storage.files import write_file
from source_site.runs import EVIDENCE_FILE, FEWEST_PATIENTS_TO_ATTACK
from source_site.training.fitting import Examples, Indices
from source_site.training.margins import margins
from source_site.training.validation import can_cross_validate

_MOST_CASES = 20_000
_MOST_CASES_THROUGH_A_BACKBONE = 1500


def keep_evidence(
    folder: Path, network: Network, examples: Examples, members: Indices, held_out: Indices
) -> str | None:
    """Return the file's hash, or None where there are too few patients for a test.

    It holds each case's margin and, if reference models can be trained, its features in each view.
    """
    groups = [members, held_out]
    if min(len(set(examples.patients[it])) for it in groups) < FEWEST_PATIENTS_TO_ATTACK:
        return None
    imitable = can_cross_validate(examples)
    most = _MOST_CASES if imitable else _MOST_CASES_THROUGH_A_BACKBONE
    share = most / (len(members) + len(held_out))
    members, held_out = (_some_patients(examples, group, share) for group in groups)
    cases = np.sort(np.r_[members, held_out])
    arrays: dict[str, NDArray[np.generic]] = {"cases": cases, "member": np.isin(cases, members)}
    by_view = []
    for view in examples.views if imitable else examples.views[:1]:
        reading = read(network, examples.rows.each(cases, view), examples.hardware)
        by_view.append(margins(reading.scores, examples.truth[cases]))
        if imitable:
            arrays[view] = reading.summaries.numpy()
    content = safetensors.numpy.save(arrays | {"margins": np.array(by_view)})
    write_file(folder / EVIDENCE_FILE, content)
    return hashlib.sha256(content).hexdigest()


def _some_patients(examples: Examples, cases: Indices, share: float) -> Indices:
    owner = numbered(examples.patients[cases])
    patients = owner.max() + 1
    place = np.random.default_rng(0).permutation(patients)
    return cases[place[owner] < max(FEWEST_PATIENTS_TO_ATTACK, share * patients)]
