"""Joins the patients that a sheet names to those that the files name."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from shared.imaging.cases import Case

_PLACEHOLDERS = {"-", "?", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}


def identifier_key(identifier: str) -> str:
    """Letter case and padding do not tell identifiers apart; leading zeros do."""
    key = unicodedata.normalize("NFKC", identifier).strip().casefold()
    whole, point, decimals = key.partition(".")
    if point and whole.isdigit() and decimals == "0":
        return whole
    return "" if key in _PLACEHOLDERS else key


def with_patients(cases: list[Case], stated: Iterable[tuple[str, str]]) -> list[Case]:
    """Take (case id, patient) pairs. Cases that either source gives one patient end with one."""
    by_id = {case.id: case for case in cases}
    parents: dict[str, str] = {}
    spelt: dict[str, str] = {}
    first_stated: dict[str, str] = {}

    def root(key: str) -> str:
        while (parent := parents.get(key, key)) != key:
            parents[key] = key = parents.get(parent, parent)
        return key

    def own(case: Case) -> str:
        return identifier_key(case.patient) or case.patient

    # Sorted, so that the order of the rows cannot change a split.
    for case_id, patient in sorted(stated):
        if key := identifier_key(patient):
            spelt.setdefault(key, patient)
            first_stated.setdefault(case_id, patient)
            parents[root(own(by_id[case_id]))] = root(key)

    def joined(case: Case) -> Case:
        patient_id = case.details.patient_id or first_stated.get(case.id, "")
        return replace(
            case,
            patient=spelt.get(root(own(case)), case.patient),
            details=replace(case.details, patient_id=patient_id),
        )

    return [joined(case) for case in cases]
