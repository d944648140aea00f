"""Fetches studies into the data folder (WADO-RS). A study appears there only once it is whole."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

from pydicom.dataset import Dataset

from shared.console.progress import progress
from shared.errors import WrongUsage
from shared.pacs.connection import Pacs, RequestFailed, connect
from shared.pacs.search import Selection, Study, find_instances, find_studies, read_accessions
from shared.schema import Modality
from shared.storage.files import replacing
from shared.storage.home import Home, Role
from shared.storage.settings import data_folder, load_settings

INCOMING = ".incoming"
"""Where a study waits for its last file. Hidden folders are never read as scans."""

_AS_STORED = (("application/dicom", "*"),)


@dataclass(frozen=True)
class Pull:
    folder: Path
    matched: int
    """Studies that the PACS found."""
    fetched: int
    already_here: int
    files: int
    problems: list[str]


def pull(
    role: Role,
    data: Path | None = None,
    *,
    first_day: date | None = None,
    last_day: date | None = None,
    modality: Modality | None = None,
    accessions: Sequence[str] = (),
    accession_list: Path | None = None,
    url: str | None = None,
    dry_run: bool = False,
) -> Pull:
    """Fetch what the folder lacks of the studies that meet every condition given."""
    if not (first_day or last_day or modality or accessions or accession_list):
        raise WrongUsage(
            "Say which studies: --from, --to, --modality, --accession or --accessions."
        )
    home = Home.of(role)
    settings, pacs = load_settings(home), connect(home, url)
    folder = data_folder(settings, data)
    if accession_list:
        accessions = [*accessions, *read_accessions(accession_list, settings.sheet)]
    selection = Selection(first_day, last_day, modality or settings.reading.modality, accessions)
    studies, problems = _select(pacs, selection)
    if dry_run:
        return Pull(folder, len(studies), 0, 0, 0, problems)

    counts = []
    with home.locked("pull"), progress("Fetching studies", len(studies)) as advance:
        for study in studies:
            try:
                series = find_instances(pacs, study, selection.modality)
                counts.append(_fetch_study(pacs, study, series, folder))
            except RequestFailed as failure:
                problems.append(f"Study {study.accession or study.uid}: {failure}")
            advance(1)
    present = counts.count(0)
    return Pull(folder, len(studies), len(counts) - present, present, sum(counts), problems)


def _select(pacs: Pacs, selection: Selection) -> tuple[list[Study], list[str]]:
    if not selection.accessions:
        return find_studies(pacs, selection), []
    accessions = dict.fromkeys(map(str.strip, selection.accessions))
    studies: dict[str, Study] = {}
    problems = []
    with progress("Searching", len(accessions)) as advance:
        for accession in accessions:
            found = find_studies(pacs, selection, accession)
            studies |= {study.uid: study for study in found}
            if not found:
                dated = " in those dates" if selection.first_day or selection.last_day else ""
                problems.append(f"The PACS has no study with accession number {accession}{dated}.")
            advance(1)
    return list(studies.values()), problems


def _fetch_study(pacs: Pacs, study: Study, series: dict[str, set[str]], folder: Path) -> int:
    """Return how many files the study gained."""
    if not series:
        raise RequestFailed("It holds no scan of the modality asked for.")
    final, waiting = folder / study.uid, folder / INCOMING / study.uid
    held = {path.stem for place in (final, waiting) for path in place.glob("*.dcm")}
    for path in (folder, waiting.parent, waiting):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for series_uid, instances in series.items():
        _fetch_series(pacs, study, series_uid, instances - held, len(instances), waiting)

    for leftover in waiting.glob(".*.part"):
        leftover.unlink()
    arrived = list(waiting.iterdir())
    if final.exists():
        for path in arrived:
            path.replace(final / path.name)
        waiting.rmdir()
    else:
        waiting.rename(final)
    with suppress(OSError):
        waiting.parent.rmdir()
    return len(arrived)


def _fetch_series(
    pacs: Pacs, study: Study, series_uid: str, missing: set[str], total: int, waiting: Path
) -> None:
    def keep(datasets: Iterable[Dataset]) -> None:
        for dataset in datasets:
            uid = dataset.SOPInstanceUID
            if uid in missing and dataset.StudyInstanceUID == study.uid:
                with replacing(waiting / f"{uid}.dcm") as file:
                    dataset.save_as(file)
                missing.remove(uid)

    def whole_series() -> None:
        if 2 * len(missing) > total:
            keep(pacs.client.iter_series(study.uid, series_uid, _AS_STORED))

    def one_instance(uid: str) -> None:
        keep([pacs.client.retrieve_instance(study.uid, series_uid, uid, _AS_STORED)])

    # One request for a series is far quicker; whatever it fails to bring is asked for singly.
    with suppress(RequestFailed):
        pacs.ask(whole_series)
    for uid in sorted(missing):
        pacs.ask(partial(one_instance, uid))
    if missing:
        raise RequestFailed("The PACS sent other files than those asked for.")
