"""The sites and transfer tasks that the benchmarks share.

A folder of sites holds `MODALITY/NAME/`, each with its scans and a `labels.csv` of
`file,label,patient`.
"""

import csv
import shutil
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from shared.sheets.writing import write_sheet

DEFAULT_SITES = Path(__file__).resolve().parents[2] / "shared" / "data" / "sites"

PAPER_SITES = ("xray/a", "xray/b", "xray/c")
XRAY_SITES = (*PAPER_SITES, "xray/d-shifted", "xray/adult")
CT_SITES = ("ct/saopaulo-1", "ct/saopaulo-2", "ct/saopaulo-2-shifted", "ct/ucsd")


class Task(NamedTuple):
    source: str
    target: str

    @classmethod
    def parse(cls, text: str) -> "Task":
        """From `xray/c:xray/b`."""
        source, target = text.split(":")
        return cls(source, target)

    def __str__(self) -> str:
        return f"{short_name(self.source)} → {short_name(self.target)}"


SIX_TASKS = tuple(Task(*pair) for pair in permutations(PAPER_SITES, 2))
CT_TASKS = (
    Task("ct/saopaulo-1", "ct/saopaulo-2"),
    Task("ct/saopaulo-1", "ct/saopaulo-2-shifted"),
    Task("ct/saopaulo-1", "ct/ucsd"),
    Task("ct/ucsd", "ct/saopaulo-2"),
)
SHIFTED_TASK = Task("xray/c", "xray/d-shifted")
ADULT_TASK = Task("xray/c", "xray/adult")


class Scan(NamedTuple):
    file: str
    """Also the case's id."""
    label: str
    patient: str


def short_name(site: str) -> str:
    return site.partition("/")[2]


def modality_of(site: str) -> str:
    return site.partition("/")[0]


def scans_of(folder: Path) -> list[Scan]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8-sig") as sheet:
        return [Scan(row["file"], row["label"], row["patient"]) for row in csv.DictReader(sheet)]


def labels_of(folder: Path) -> dict[str, str]:
    return {scan.file: scan.label for scan in scans_of(folder)}


def labelled_copy(folder: Path, destination: Path, scans: list[Scan]) -> Path:
    """A site made of some of `folder`'s scans, with the labels given here."""
    _copy(folder, destination, scans)
    write_sheet(destination / "labels.csv", Scan._fields, scans)
    return destination


def unlabelled_copy(folder: Path, destination: Path, scans: list[Scan] | None = None) -> Path:
    """The site's scans and patients with no label anywhere, so that adapting cannot see one."""
    scans = scans_of(folder) if scans is None else scans
    _copy(folder, destination, scans)
    write_sheet(
        destination / "labels.csv", ["file", "patient"], [(it.file, it.patient) for it in scans]
    )
    return destination


def _copy(folder: Path, destination: Path, scans: list[Scan]) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    for scan in scans:
        (destination / scan.file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / scan.file, destination / scan.file)
