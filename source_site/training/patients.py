"""A scan saved twice is one patient, whatever the sheet says, or validation would see it again."""

from collections.abc import Sequence
from dataclasses import replace

from shared.imaging.cases import Case


def merge_copies(cases: Sequence[Case], digests: Sequence[str]) -> list[Case]:
    merged_into: dict[str, str] = {}

    def final(patient: str) -> str:
        while patient in merged_into:
            patient = merged_into[patient]
        return patient

    owners: dict[str, str] = {}
    for case, digest in zip(cases, digests, strict=True):
        first, this = final(owners.setdefault(digest, case.patient)), final(case.patient)
        if digest and first != this:
            merged_into[this] = first
    return [replace(case, patient=final(case.patient)) for case in cases]
