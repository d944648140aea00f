"""What a folder would give: the files used, skipped or failed, and the match with its labels."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shared.bundle.manifest import Preprocessing
from shared.console.progress import progress
from shared.errors import Refusal, WrongUsage
from shared.imaging.cases import Case, Failure, FileEntry
from shared.imaging.index import Index, stamp_of
from shared.imaging.isolation import INDEXING_WORKERS
from shared.imaging.loading import DECODER_VERSION, load_cases
from shared.imaging.previews import write_previews
from shared.intake import Intake, Labelling, label, own_sheet, take_in
from shared.schema import Modality
from shared.storage.home import Home, Role


@dataclass(frozen=True, slots=True)
class Checked:
    case: Case
    images: int
    """How many the network would see."""
    concern: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Survey:
    folder: Path
    entries: list[FileEntry]
    cases: list[Checked]
    labelling: Labelling | None
    label_refusal: str
    """Why a sheet that is there cannot be used."""


def scan(
    role: Role,
    data: Path | None = None,
    labels: Path | None = None,
    *,
    modality: Modality | None = None,
    hu_offset: int | None = None,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    previews: Path | None = None,
) -> Survey:
    """Decode every case that has not passed before, or all of them if previews are wanted."""
    intake = take_in(Home.of(role), data, modality=modality, hu_offset=hu_offset, allow_empty=True)
    if previews and previews.resolve().is_relative_to(intake.folder.resolve()):
        raise WrongUsage(
            f"{previews} is inside {intake.folder}, where previews would be taken for scans. "
            "Give --previews a folder outside it."
        )
    labelling, refusal = None, ""
    try:
        labelling = label(intake, labels, columns=columns, mapping=mapping)
    except WrongUsage:
        raise
    except Refusal as error:
        refusal = str(error) if labels or own_sheet(intake.folder) else ""

    checked = {each.case.id: each for each in _check(intake, previews)}
    entries = [_decided(entry, checked) for entry in intake.inventory.entries]
    cases = [checked[case.id] for case in intake.cases]
    return Survey(intake.folder, entries, cases, labelling, refusal)


def _decided(entry: FileEntry, checked: dict[str, Checked]) -> FileEntry:
    if entry.status != "used":
        return entry
    case = checked[entry.case]
    if case.failure:
        return replace(entry, status="failed", reason=case.failure)
    return replace(entry, reason=case.concern and f"to be reviewed: {case.concern}")


def _check(intake: Intake, previews: Path | None) -> Iterator[Checked]:
    index = Index(intake.home.folder("index"), "checks", intake.folder)
    unstated: Modality = "xray" if intake.settings.reading.hu_offset is None else "ct"
    due: dict[Modality, list[tuple[Case, str]]] = {}
    for case in intake.cases:
        modality = case.modality or unstated
        key = _key(case, modality)
        if not previews and (known := index.get(key)):
            yield Checked(case, *known)
        else:
            due.setdefault(modality, []).append((case, key))

    with index, progress("Decoding cases", sum(map(len, due.values()))) as advance:
        for modality, keyed in due.items():
            cases = (case for case, _ in keyed)
            loaded = load_cases(cases, Preprocessing(modality=modality), INDEXING_WORKERS)
            for (case, key), pixels in zip(keyed, loaded, strict=True):
                advance(1)
                if isinstance(pixels, Failure):
                    yield Checked(case, 0, failure=pixels.reason)
                    continue
                if previews:
                    write_previews(previews, case, pixels)
                index.put(key, [len(pixels.images), pixels.concern])
                yield Checked(case, len(pixels.images), pixels.concern)


def _key(case: Case, modality: Modality) -> str:
    try:
        stamps = [stamp_of(file.stat()) for file in case.files]
    except OSError:
        stamps = []
    return json.dumps([DECODER_VERSION, modality, case.id, case.source.to_json(), stamps])
