"""From a folder to its cases, by headers alone. Nothing is decoded."""

from collections.abc import Iterator
from pathlib import Path

from shared.console.progress import progress
from shared.errors import Refusal
from shared.imaging.cases import Case, Details, FileEntry, Inventory
from shared.imaging.dicom.records import Frame, Located, Series
from shared.imaging.dicom.studies import read_studies
from shared.imaging.index import Index
from shared.imaging.isolation import CRASHED, INDEXING_WORKERS, ask, in_order
from shared.imaging.options import ReadOptions, wrong_modality
from shared.imaging.sources import Source
from shared.imaging.walking import Finding, Listed, sniff, walk
from shared.schema import Modality

_HEADER_VERSION = 3
"""Raised whenever a header would be read or judged differently."""
_BATCH = 32


def find_cases(data: Path, options: ReadOptions, index_folder: Path | None = None) -> Inventory:
    """`data` is a folder or one file. The index spares reading unchanged files again."""
    if not data.exists():
        raise Refusal(f"{data} does not exist. Give the folder of scans with --data.")
    root = data if data.is_dir() else data.parent
    cases: list[Case] = []
    entries: list[FileEntry] = []
    frames: list[Located] = []
    known: dict[Series, Series] = {}
    for name, finding in _findings(data, root, Index(index_folder, "headers", data)):
        if "frames" in finding:
            frames += (Located(name, Frame.from_json(each, known)) for each in finding["frames"])
            continue
        found: Modality | None = "ct" if finding.get("kind") == "nifti" else None
        if reason := finding.get("skip") or wrong_modality(found, options.modality):
            entries.append(FileEntry(name, "skipped", "", reason))
            continue
        case = _file_case(root, name, finding, options)
        cases.append(case)
        failure = case.source.failure
        entries.append(FileEntry(name, "failed" if failure else "used", name, failure))

    frames.sort(key=lambda each: each.file)
    # A report or a DICOMDIR has no rows either, and no modality.
    damaged = [file for file, frame in frames if frame.series.modality and not frame.series.rows]
    damaged += sorted(entry.file for entry in entries if entry.status == "failed")
    for study in read_studies(root, frames, damaged, options):
        cases += [study.case] if study.case else []
        entries += study.entries
    return Inventory(
        sorted(cases, key=lambda case: case.id), sorted(entries, key=lambda entry: entry.file)
    )


def _file_case(root: Path, name: str, finding: Finding, options: ReadOptions) -> Case:
    kind, size = finding.get("kind", "image"), finding.get("size")
    source = Source(kind, hu_offset=options.hu_offset, failure=finding.get("failure", ""))
    modality = "ct" if kind == "nifti" else options.modality
    details = Details(size=size and tuple(size), oriented=finding.get("oriented", False))
    return Case(name, name, (root / name,), modality, details, source)


def _findings(data: Path, root: Path, index: Index) -> Iterator[tuple[str, Finding]]:
    def key(file: Listed) -> str:
        return f"{_HEADER_VERSION}:{file.stamp}:{file.name}"

    changed = []
    for file in walk(data):
        if finding := file.finding or index.get(key(file)):
            yield file.name, finding
        else:
            changed.append(file)
    with index, progress("Reading headers", len(changed)) as advance:
        for file, finding in _read(root.absolute(), changed):
            # A failure may pass, as when a network drive was away.
            if "failure" not in finding:
                index.put(key(file), finding)
            advance(1)
            yield file.name, finding


def _read(root: Path, files: list[Listed]) -> Iterator[tuple[Listed, Finding]]:
    def read(batch: list[tuple[Listed, Finding]]) -> list[tuple[Listed, Finding]]:
        deeper = [each for each in batch if each[1].get("kind") in ("dicom", "nifti")]
        headers = _headers([[found["kind"], str(root / file.name)] for file, found in deeper])
        for (_, found), header in zip(deeper, headers, strict=True):
            found.update(header)
        return batch

    batches = (
        [(file, sniff(root / file.name)) for file in files[start : start + _BATCH]]
        for start in range(0, len(files), _BATCH)
    )
    for batch in in_order(read, batches, INDEXING_WORKERS):
        yield from batch


def _headers(jobs: list[list[str]]) -> list[Finding]:
    if not jobs:
        return []
    if reply := ask("headers", jobs):
        return list(reply[0])
    if len(jobs) == 1:
        return [{"failure": CRASHED}]
    return [_headers([job])[0] for job in jobs]
