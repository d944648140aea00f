"""The cases most worth labelling, as a sheet to fill in."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shared.compute.likeness import embed
from shared.imaging.cases import Case
from shared.sheets.writing import write_sheet
from target_site.adaptation.method import MOST_TO_LEARN_FROM, Adapted

_LEADING_AXES = 32


def shortlist(places: Tensor, predicted: Tensor, labelled: Sequence[int], count: int) -> list[int]:
    """Cases that each stand for many others, so that together they cover the site.

    They are typical cases and not the hardest, since they must also estimate the accuracy. A class
    that is seldom predicted counts for more, so that it is not missed.
    """
    unit = functional.normalize(places[:, :_LEADING_AXES])
    likeness, weights = (
        (unit @ unit.T).clamp(min=0).square(),
        predicted.bincount()[predicted] ** -0.5,
    )
    chosen = list(labelled)
    covered = likeness[chosen].amax(dim=0) if chosen else torch.zeros(len(unit))
    for _ in range(min(count, len(unit) - len(chosen))):
        gains = (likeness - covered).relu_() @ weights
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = covered.maximum(likeness[chosen[-1]])
    return chosen[len(labelled) :]


def write_shortlist(
    path: Path,
    adapted: Adapted,
    log_probabilities: Tensor,
    cases: Sequence[Case],
    known: Mapping[str, str],
    count: int,
) -> None:
    """Labels already given are carried over. Predictions, which would sway a reader, are not."""
    labelled = [index for index, case in enumerate(cases) if case.id in known]
    others = np.random.default_rng(0).permutation(np.setdiff1d(range(len(cases)), labelled))
    pool = [*labelled, *others[: max(MOST_TO_LEARN_FROM // 4, count)].tolist()]
    places = embed(adapted.by_source.summaries[pool], adapted.check.scale)
    picks = shortlist(places, log_probabilities[pool].argmax(dim=1), range(len(labelled)), count)
    listed = [cases[index] for index in (*labelled, *sorted(pool[pick] for pick in picks))]
    write_sheet(
        path,
        ["case", "accession", "patient_id", "study_date", "label"],
        [
            [
                it.id,
                it.details.accession,
                it.details.patient_id,
                it.details.study_date,
                known.get(it.id),
            ]
            for it in listed
        ],
    )
