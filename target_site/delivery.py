"""Answers as DICOM objects, in a folder and in the PACS. Its libraries load only when it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shared.errors import Refusal
from shared.imaging.cases import Case
from shared.storage import ledger
from shared.storage.home import Home
from target_site.answers import Answer, calibration_note, confidence_of
from target_site.model import Model


@dataclass(frozen=True)
class Delivery:
    folder: Path
    files: list[Path]
    without_study: int
    """Cases that have no DICOM study to be filed in."""
    stored: int | None
    """How many files the PACS confirmed, if they were sent."""
    problems: list[str]


def check_delivery(home: Home, cases: Sequence[Case], send: bool, url: str | None) -> None:
    """Refuse before the long work, not after it."""
    from shared.pacs.connection import connect

    if all(case.source.kind != "dicom" for case in cases):
        raise Refusal(
            "DICOM results are filed in a scan's own study, and none of these scans is DICOM. "
            "Leave out --dicom and --send; `target-site explain` draws heat maps of any scan."
        )
    if send:
        connect(home, url)


def deliver(
    home: Home,
    model: Model,
    answers: Sequence[Answer],
    folder: Path | None,
    send: bool,
    url: str | None,
) -> Delivery:
    from shared.pacs import sending
    from shared.pacs.results import Outcome, write_result
    from target_site.explanation.pictures import HeatMaps, heat_maps

    folder = Path(folder) if folder else home.folder("results")
    studies = [it for it in answers if it.case.source.kind == "dicom"]
    drawn = heat_maps(model, [it for it in studies if it.status == "ok"])
    files, problems, filed = [], [], 0
    for it in studies:
        picture = None
        if it.status == "ok":
            maps = next(drawn)
            if isinstance(maps, HeatMaps):
                picture = np.asarray(maps.picture(calibration_note(model)))
            else:
                problems.append(f"Study {it.case.id} has no heat map: {maps.reason}")
        outcome = Outcome(
            it.status,
            it.prediction or "",
            it.probabilities,
            it.reason,
            model.bundle.identity,
            calibrated_here=confidence_of(model) is not None,
        )
        written = write_result(it.case, outcome, folder, picture)
        files += written
        filed += bool(written)
    next(drawn, None)  # Ends its progress bar.
    if not send:
        return Delivery(folder, files, len(answers) - filed, None, problems)
    sent = sending.send(home, files, url)
    ledger.record(home, "sent to PACS", model=model.bundle.identity, stored=sent.stored)
    return Delivery(folder, files, len(answers) - filed, sent.stored, problems + sent.problems)
