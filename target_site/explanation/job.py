"""The `explain` job: a picture for each case."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shared.compute.hardware import Hardware
from shared.console.frame import DISCLAIMER
from shared.errors import Refusal, WrongUsage
from shared.imaging.cases import Case, Failure
from shared.sheets.writing import write_sheet
from shared.storage.files import replacing
from target_site.answers import answer, calibration_note, class_named, open_model, scans_for
from target_site.explanation.pictures import heat_maps

_INDEX_COLUMNS = ["case", "status", "prediction", "coloured", "picture", "reason"]


@dataclass(frozen=True)
class Explanation:
    pictures: dict[str, Path]
    """By case."""
    failures: dict[str, str]
    index: Path
    """A sheet that lists both."""


def explain(
    model: Path | None = None,
    data: Path | Sequence[Case] | None = None,
    out: Path = Path("heat-maps"),
    *,
    cases: Sequence[str] = (),
    class_name: str | None = None,
    hu_offset: int | None = None,
    device: str | Hardware = "auto",
) -> Explanation:
    """Write a PNG for each of `cases`, named by id or accession number, by default for all."""
    home, loaded = open_model(model, device)
    class_name = class_name and class_named(loaded, class_name)
    folder, found = scans_for(home, loaded, data, hu_offset)
    if folder and Path(out).resolve().is_relative_to(folder.resolve()):
        raise WrongUsage(
            f"{out} lies inside {folder}, where its pictures would be taken for scans. "
            "Name a folder elsewhere with --out."
        )
    answers = answer(home, loaded, _chosen(found, cases))
    footer = f"{calibration_note(loaded)} {DISCLAIMER}"
    pictures, failures, index = {}, {}, []
    for it, maps in zip(answers, heat_maps(loaded, answers, class_name), strict=True):
        path = Path(out) / _file_name(it.case.id)
        if isinstance(maps, Failure):
            # An earlier run's picture would pass for this one's.
            path.unlink(missing_ok=True)
            failures[it.case.id] = maps.reason
            index.append([it.case.id, "failed", None, None, None, maps.reason])
            continue
        with replacing(path) as file:
            maps.picture(footer).save(file, "PNG", compress_level=1)
        pictures[it.case.id] = path
        index.append([it.case.id, it.status, it.prediction, maps.class_name, path.name, it.reason])
    sheet = Path(out) / "index.csv"
    write_sheet(sheet, _INDEX_COLUMNS, index)
    return Explanation(pictures, failures, sheet)


def _chosen(cases: Sequence[Case], names: Sequence[str]) -> Sequence[Case]:
    if not names:
        return cases
    wanted = {name.strip() for name in names}
    known = {name for case in cases for name in (case.id, case.details.accession) if name}
    if unknown := sorted(wanted - known):
        raise Refusal(
            f'There is no case "{unknown[0]}". Give an accession number, or a name from the case '
            f'column of the predictions, such as "{cases[0].id}".'
        )
    return [case for case in cases if wanted & {case.id, case.details.accession}]


def _file_name(case: str) -> str:
    """Safe on any file system, and different for each case."""
    readable = re.sub(r"[^A-Za-z0-9.-]+", "_", case)[-80:].lstrip(".-")
    return f"{readable}-{hashlib.sha256(ascii(case).encode()).hexdigest()[:8]}.png"
