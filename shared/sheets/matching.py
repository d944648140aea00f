"""Finds the one case that a row means, or says why there is none."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shared.imaging.cases import Case, Inventory
from shared.sheets.columns import SCAN_KEYS
from shared.sheets.dates import evident_order, read_date
from shared.sheets.options import SheetOptions
from shared.sheets.paths import FileFinder
from shared.sheets.patients import identifier_key
from shared.sheets.tables import Row

_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+e\+?\d+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Match:
    cases: Sequence[str] = ()
    """All that the row could mean. Without a problem, exactly one."""
    problem: str = ""


class Matcher:
    def __init__(
        self,
        inventory: Inventory,
        folder: Path,
        sheet: Path,
        rows: list[Row],
        options: SheetOptions,
    ) -> None:
        self._cases = {case.id: case for case in inventory.cases}
        self._files = FileFinder(inventory.entries, folder, sheet.parent)
        self._window = options.window_days
        self._order = options.date_order or evident_order(row.cells.get("date", "") for row in rows)
        self._by: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
        for case in inventory.cases:
            for role, value in _identifiers(case).items():
                if key := identifier_key(value):
                    self._by[role][key].append(case)

    def match(self, row: Row) -> Match:
        # A case's id is exact, whatever a spreadsheet has made of the columns beside it.
        if row.cells.get("case") in self._cases:
            return Match([row.cells["case"]])
        given = {role: row.cells[role] for role in SCAN_KEYS if row.cells.get(role)}
        if given:
            return self._by_scan(given)
        if row.cells.get("patient"):
            return self._by_patient(row.cells["patient"], row.cells.get("date"))
        return Match(problem="no scan is named.")

    def _by_scan(self, given: dict[str, str]) -> Match:
        hits = {role: ids for role, value in given.items() if (ids := self._find(role, value))}
        if not hits:
            return Match(problem=self._absence(*next(iter(given.items()))))
        agreed = sorted(set.intersection(*hits.values()))
        if len(agreed) == 1:
            return Match(agreed)
        named = " and ".join(f"{role} {given[role]}" for role in hits)
        if not agreed:
            problem = f"{named} are different scans. Correct one of them."
            return Match(sorted(set.union(*hits.values())), problem)
        problem = f"{named} could mean {len(agreed)} scans. Give the whole path or the study's UID."
        return Match(agreed, problem)

    def _find(self, role: str, value: str) -> set[str]:
        if role != "accession" and value in self._cases:
            return {value}
        if role in ("case", "file"):
            return {entry.case for entry in self._files.find(value) if entry.case in self._cases}
        return {case.id for case in self._by[role].get(identifier_key(value), ())}

    def _by_patient(self, patient: str, written_date: str | None) -> Match:
        studies = self._by["patient"].get(identifier_key(patient))
        if not studies:
            return Match(problem=self._absence("patient", patient))
        when = ""
        if written_date is not None:
            try:
                day = read_date(written_date, self._order)
            except ValueError as error:
                return Match(problem=str(error) if written_date else "the date is missing.")
            when = f" within {self._window} days of {day}"
            dates = [(case, case.details.study_date) for case in studies]
            studies = [c for c, on in dates if on is None or abs((on - day).days) <= self._window]
            if not any(case.details.study_date for case in studies):
                return Match(
                    problem=f"patient {patient} has no study dated{when}. Check the date, or set "
                    "window_days under [sheet] in the settings."
                )
        ids = [case.id for case in studies]
        if len(ids) > 1:
            remedy = "accession number" if when else "accession number or date"
            return Match(
                ids, f"patient {patient} has {len(ids)} studies{when}. Add the study's {remedy}."
            )
        return Match(ids)

    def _absence(self, role: str, value: str) -> str:
        if role in ("case", "file") and (entries := self._files.find(value)):
            return f"{value} is not used: {entries[0].reason.rstrip('.')}."
        absent = f"there is no scan for {role} {value}"
        remedy = "Format the column as text, and enter the values again."
        if _ROUNDED_NUMBER.fullmatch(value):
            return f"{absent}, which a spreadsheet has rounded. {remedy}"
        if padded := self._without_zeros.get((role, value.lstrip("0"))):
            return f"{absent}, but there is for {padded}: leading zeros differ. {remedy}"
        return f"{absent}."

    @cached_property
    def _without_zeros(self) -> dict[tuple[str, str], str]:
        return {(role, key.lstrip("0")): key for role, keys in self._by.items() for key in keys}


def _identifiers(case: Case) -> dict[str, str]:
    return {
        "study": case.id,
        "accession": case.details.accession,
        "patient": case.details.patient_id,
    }
