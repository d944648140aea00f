"""Finds studies and their instances, page by page (QIDO-RS)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from pydicom.tag import Tag

from shared.errors import Refusal, WrongUsage
from shared.pacs.connection import Pacs, RequestFailed
from shared.pacs.uids import is_uid
from shared.schema import Modality
from shared.sheets.columns import USUAL_NAMES
from shared.sheets.grids import read_grids
from shared.sheets.options import SheetOptions
from shared.sheets.tables import HeaderNotFound, header_key, read_table

MOST_MATCHES = 1_000_000

_CODES = {"ct": ("CT",), "xray": ("CR", "DX"), None: ("CT", "CR", "DX")}
# Chest X-rays are also stored as secondary captures, and some scans state no modality.
_UNSPECIFIC_CODES = ("", "OT", "SC")
_STUDY_FIELDS = ("AccessionNumber", "StudyDate", "ModalitiesInStudy")
_COUNT = "NumberOfStudyRelatedInstances"

Found = dict[str, Any]
"""One match, in DICOM's JSON model."""


@dataclass(frozen=True)
class Selection:
    """Studies that meet every condition given."""

    first_day: date | None = None
    last_day: date | None = None
    modality: Modality | None = None
    accessions: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise WrongUsage(f"--from {self.first_day} is after --to {self.last_day}. Swap them.")
        for accession in self.accessions:
            if not accession.strip() or set(accession) & set("*?\\"):
                raise WrongUsage(f'"{accession}" is not one accession number. Write each in full.')


@dataclass(frozen=True, slots=True)
class Study:
    uid: str
    accession: str
    instance_count: int
    """As the PACS states it; 0 if it does not."""


def read_accessions(path: Path, options: SheetOptions) -> list[str]:
    """Take a sheet's accession column, or a bare list with one number a line."""
    named = [options.columns["accession"]] if "accession" in options.columns else []
    names = {"accession": [*named, *USUAL_NAMES["accession"]]}
    lack = 'has no "accession" column. Add that header, or list one number a line.'
    try:
        rows = read_table(path, names, lambda found: "" if found else lack, options.worksheet)
        numbers = [row.cells["accession"] for row in rows]
    except HeaderNotFound:
        lines = [list(filter(None, cells)) for _, cells in read_grids(path)[0].lines]
        numbers = [cell.rstrip(";") for cells in lines for cell in cells]
        if any(len(cells) > 1 for cells in lines) or any(set(n) & set(";\t") for n in numbers):
            raise
        # A patient's number may well be another patient's accession number.
        headers = {header_key(name) for name in USUAL_NAMES["patient"]}
        if any(header_key(number) in headers for number in numbers):
            raise
    if not any(numbers):
        raise Refusal(f"{path} lists no accession numbers.")
    return list(filter(None, numbers))


def find_studies(pacs: Pacs, selection: Selection, accession: str | None = None) -> list[Study]:
    """The selection's studies, or those of them with one accession number."""
    first, last = (f"{d:%Y%m%d}" if d else "" for d in (selection.first_day, selection.last_day))
    dates = {"StudyDate": f"{first}-{last}"} if first or last else {}
    codes = _CODES[selection.modality]
    # Few servers take several modalities in one query.
    conditions = (
        [{"AccessionNumber": accession}] if accession else [{"ModalitiesInStudy": c} for c in codes]
    )
    studies = {}
    for condition in conditions:
        search = partial(
            pacs.client.search_for_studies,
            search_filters=dates | condition,
            fields=[*_STUDY_FIELDS, _COUNT],
        )
        for uid, found in _all_pages(pacs, search, "StudyInstanceUID").items():
            # A server may pass over a condition that it does not support.
            number, day, modalities = (_text(found, field) for field in _STUDY_FIELDS)
            day = re.sub(r"\D", "", day)  # Older scanners write 2020.06.01.
            if accession and number.casefold() != accession.casefold():
                continue
            if dates and not (day and first <= day <= (last or day)):
                continue
            if not accession and modalities and set(codes).isdisjoint(modalities.split("\\")):
                continue
            count = _text(found, _COUNT)
            studies[uid] = Study(uid, number, int(count) if count.isdecimal() else 0)
    return list(studies.values())


def find_instances(pacs: Pacs, study: Study, modality: Modality | None) -> dict[str, set[str]]:
    """The SOP Instance UIDs of each series that could be a scan."""
    search = partial(
        pacs.client.search_for_instances, study.uid, fields=["SeriesInstanceUID", "Modality"]
    )
    instances = _all_pages(pacs, search, "SOPInstanceUID")
    if len(instances) < study.instance_count:
        raise RequestFailed(
            f"The PACS lists only {len(instances):,} of the study's {study.instance_count:,} "
            "files. Ask its administrator to raise its limit on search results."
        )
    wanted = _CODES[modality] + (() if modality == "ct" else _UNSPECIFIC_CODES)
    series: dict[str, set[str]] = {}
    for uid, found in instances.items():
        if _text(found, "Modality") in ("", *wanted):
            series.setdefault(_uid(found, "SeriesInstanceUID"), set()).add(uid)
    return series


def _all_pages(pacs: Pacs, search: Callable[..., list[Found]], key: str) -> dict[str, Found]:
    size = pacs.options.page_size
    matches, _ = _pages(pacs, search, key, size)
    # Exactly one full page is also what comes of broken paging: when Orthanc 1.10 searches by
    # modality, it applies the limit before the offset. Larger pages tell the two apart.
    while len(matches) == size:
        more, repeated = _pages(pacs, search, key, 4 * size)
        if repeated and len(more) <= size:
            raise RequestFailed(
                f"The PACS at {pacs.host} repeats its first {size:,} results and gives no more. "
                "Select fewer studies at a time."
            )
        matches, size = matches | more, 4 * size
    return matches


def _pages(
    pacs: Pacs, search: Callable[..., list[Found]], key: str, size: int
) -> tuple[dict[str, Found], bool]:
    """Also say whether the pages ended by repeating."""

    def page_at(offset: int) -> list[tuple[str, Found]]:
        return [(_uid(found, key), found) for found in search(limit=size, offset=offset)]

    matches: dict[str, Found] = {}
    offset = 0
    # A short page is not the last: a server may cap pages below the size asked for.
    while page := pacs.ask(partial(page_at, offset)):
        if all(uid in matches for uid, _ in page):
            return matches, True
        matches.update(page)
        offset += len(page)
        if offset > MOST_MATCHES:
            raise Refusal(f"Over {MOST_MATCHES:,} match. Select fewer studies at a time.")
    return matches, False


def _text(found: Found, keyword: str) -> str:
    values = found.get(Tag(keyword).json_key, {}).get("Value") or ()
    return "\\".join(str(value).strip() for value in values if value is not None)


def _uid(found: Found, keyword: str) -> str:
    uid = _text(found, keyword)
    if not is_uid(uid):
        raise RequestFailed(f"The PACS gave a result without a valid {keyword}.")
    return uid
