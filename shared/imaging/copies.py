"""A scan saved twice is one patient, whatever the sheet says, or validation would see it again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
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


def conflicting_copies(
    cases: Sequence[Case], digests: Sequence[str], labels: Mapping[str, str]
) -> set[str]:
    """The ids of identical scans that have different labels."""
    given = defaultdict(set)
    labelled = [
        (it.id, digest) for it, digest in zip(cases, digests, strict=True) if it.id in labels
    ]
    for case, digest in labelled:
        given[digest].add(labels[case])
    return {case for case, digest in labelled if digest and len(given[digest]) > 1}
