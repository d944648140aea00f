"""Labels from the names of folders, such as `covid/` and `normal/`."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from shared.errors import Refusal
from shared.imaging.cases import Inventory
from shared.sheets.classes import label_key

_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_MOST_CLASS_FOLDERS = 20
_ID_OR_DATE = re.compile(r"\d{3}")


def folder_labels(
    inventory: Inventory, folder: Path, expected: Collection[str]
) -> list[tuple[str, str]]:
    """Give (case id, label) pairs. `expected` holds the keys of labels known to be real."""
    patients = {case.id: case.patient for case in inventory.cases}
    places = {
        (entry.case, tuple(entry.file.split("/")[:-1]))
        for entry in inventory.entries
        if entry.case in patients and "/" in entry.file
    }
    depth = 0
    while _is_wrapper({path[depth] for _, path in places}, expected):
        if any(len(path) <= depth + 1 for _, path in places):
            break
        depth += 1
    pairs = sorted({(case, path[depth]) for case, path in places})

    members = defaultdict(set)
    for case, name in pairs:
        members[label_key(name)].add(patients[case])
    if members.keys() & set(expected):
        return pairs
    way_out = (
        "Add a labels.csv with the columns file and label, name a sheet with --labels, "
        "or put each class in a folder of its own."
    )
    if len(members) == 1:
        raise Refusal(
            f"{folder} has no labels.csv, and its one folder, {pairs[0][1]}, would be a single "
            f"class; at least two are needed. {way_out}"
        )
    if not members or members.keys() <= _SPLITS:
        raise Refusal(f"{folder} has no labels. {way_out}")
    # Class names leave the hospital in the bundle, so a patient's folder must never become one.
    if doubt := _why_no_classes(members):
        raise Refusal(
            f"{folder} has no labels: {doubt}, so they are not taken for classes. {way_out}"
        )
    return pairs


def _why_no_classes(members: Mapping[str, set[str]]) -> str:
    if 2 * sum(len(patients) == 1 for patients in members.values()) > len(members):
        return "most of its folders hold one patient"
    # Plain images name no patient, so one patient's slices count as many.
    if len(members) > _MOST_CLASS_FOLDERS:
        return f"its {len(members):,} folders are over the limit of {_MOST_CLASS_FOLDERS}"
    if 2 * sum(bool(_ID_OR_DATE.search(name)) for name in members) > len(members):
        return "most of its folders are named like ids or dates"
    return ""


def _is_wrapper(names: set[str], expected: Collection[str]) -> bool:
    keys = set(map(label_key, names))
    return bool(keys) and keys.isdisjoint(expected) and (len(keys) == 1 or keys <= _SPLITS)
