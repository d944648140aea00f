"""From DICOM frames to one case a study, and a fate for every file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from posixpath import basename, dirname

from shared.imaging.cases import Case, Details, FileEntry
from shared.imaging.dicom.choice import choose, problem_of
from shared.imaging.dicom.passes import Pass, is_ordered, position, separate
from shared.imaging.dicom.records import Located, Series
from shared.imaging.limits import MOST_SLICES
from shared.imaging.options import ReadOptions, wrong_modality
from shared.imaging.sources import Source
from shared.imaging.spacing import gaps


@dataclass(frozen=True)
class Study:
    case: Case | None
    entries: list[FileEntry]


def read_studies(
    root: Path, frames: Iterable[Located], damaged: Iterable[str], options: ReadOptions
) -> Iterator[Study]:
    """`damaged` names the files too broken to say which study they belong to."""
    studies: dict[str, list[Located]] = defaultdict(list)
    for each in frames:
        studies[_identity(each)].append(each)
    damaged_in = {dirname(file): file for file in damaged}
    for identity, members in studies.items():
        yield _study(root, identity, members, damaged_in, options)


def _identity(each: Located) -> str:
    return each.frame.series.study_uid or each.frame.series.uid or each.file


def _study(
    root: Path, identity: str, frames: Pass, damaged_in: dict[str, str], options: ReadOptions
) -> Study:
    skipped = {each.file: why for each in frames if (why := _skip(each.frame.series, options))}
    suitable = [each for each in frames if not _skip(each.frame.series, options)]
    if not suitable:
        return Study(None, [FileEntry(file, "skipped", "", why) for file, why in skipped.items()])

    distinct = _drop_duplicates(suitable, skipped)
    chosen = choose(list(_candidates(distinct)), options.series)
    failure = _failure(chosen, distinct, damaged_in)
    case = _case(root, identity, chosen, failure)
    entries = {file: FileEntry(file, "skipped", identity, why) for file, why in skipped.items()}
    for file, frame in distinct:
        why = _passed_over(frame.series, chosen[0].frame.series)
        entries[file] = FileEntry(file, "skipped", identity, why)
    for file, _ in chosen:
        entries[file] = FileEntry(file, "failed" if failure else "used", identity, failure)
    for file, frame in suitable:
        if problem := problem_of(frame):
            entries[file] = FileEntry(file, "failed", identity, problem)
    return Study(case, list(entries.values()))


def _skip(series: Series, options: ReadOptions) -> str:
    unsuited = series.unsuited
    if series.other_part and series.other_part not in map(str.upper, options.body_parts):
        unsuited = f"body part {series.other_part}, not the chest"
    if series.uid in options.series:
        unsuited = ""
    return series.unusable or unsuited or wrong_modality(series.modality, options.modality)


def _drop_duplicates(frames: Pass, skipped: dict[str, str]) -> Pass:
    """Keep the best copy of each instance. Anonymisers reuse UIDs, so places must agree too."""
    kept: dict[object, Located] = {}
    for each in sorted(frames, key=lambda each: (bool(problem_of(each.frame)), each.frame.lossy)):
        frame = each.frame
        uid = frame.instance_uid or each.file
        key = (uid, frame.series.uid, frame.series.patient_id, frame.plane.frame, position(each))
        if (first := kept.setdefault(key, each)) is not each:
            skipped[each.file] = f"a duplicate: the same instance is in {first.file}"
    return list(kept.values())


def _candidates(frames: Pass) -> Iterator[Pass]:
    stacks: dict[tuple[str, str, int, int, bool], Pass] = defaultdict(list)
    for each in frames:
        series = each.frame.series
        if series.modality == "ct":
            rows, columns = series.rows, series.columns
            placed = each.frame.plane.position is not None
            stacks[series.number.zfill(12), series.uid, rows, columns, placed].append(each)
        else:
            yield [each]
    for key in sorted(stacks):
        yield from separate(stacks[key])


def _failure(chosen: Pass, frames: Pass, damaged_in: dict[str, str]) -> str:
    if len({each.frame.series.patient_id for each in frames} - {""}) > 1:
        return "files with different patient ids share this study's UID; export them again"
    if len(chosen) > MOST_SLICES:
        return f"{len(chosen):,} slices are over the limit of {MOST_SLICES:,}"
    for file, frame in chosen:
        if problem := problem_of(frame):
            return problem if len(chosen) == 1 else f"{basename(file)} is lost: {problem}"
    series = chosen[0].frame.series
    if series.modality != "ct":
        return ""
    # A file cut short within its header has no place in the stack, yet belongs there.
    held = {each.frame.instance_uid for each in chosen}
    for file, frame in frames:
        unplaced = frame.problem and not frame.series.rows
        if unplaced and frame.series.uid == series.uid and frame.instance_uid not in held:
            return f"{basename(file)} is lost: {frame.problem}"
    for at in gaps([position(each) for each in chosen]):
        if lost := damaged_in.get(dirname(chosen[at].file)):
            return f"the series has a gap, and {basename(lost)} beside it is damaged"
    return ""


def _case(root: Path, identity: str, chosen: Pass, failure: str) -> Case:
    series = chosen[0].frame.series
    places = {file: at for at, file in enumerate(dict.fromkeys(each.file for each in chosen))}
    planes = tuple(frame.plane._replace(file=places[file]) for file, frame in chosen)
    source = Source("dicom", planes, series.thickness, concern=series.concern, failure=failure)
    if not is_ordered(chosen):
        source = replace(source, concern="nothing gives the order of its slices")
    details = Details(
        accession=series.accession,
        patient_id=series.patient_id,
        study_date=date.fromisoformat(series.date) if series.date else None,
        series=_title(series),
        scanner=series.scanner,
        view="axial" if series.modality == "ct" else series.view,
        sex=series.sex,
        age=series.age,
        size=(series.columns, series.rows),
        oriented=series.oriented,
    )
    files = tuple(root / file for file in places)
    return Case(identity, series.patient_id or identity, files, series.modality, details, source)


def _title(series: Series) -> str:
    return " ".join(f"{series.number} {series.description}".split())


def _passed_over(series: Series, chosen: Series) -> str:
    if series.uid != chosen.uid:
        return f"another series of the study was chosen: {_title(chosen) or chosen.uid}"
    if series.modality == "ct":
        return "a repeated pass or a copy of slices that are used"
    return "another view of this study was chosen instead"
