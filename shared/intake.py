"""The first step of every command: from a folder to cases, and only on request to their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shared.console.messages import listing, note
from shared.errors import Refusal, WrongUsage
from shared.imaging.cases import Case, Inventory
from shared.imaging.discovery import find_cases
from shared.schema import Modality
from shared.sheets.classes import label_key
from shared.sheets.columns import SCAN_KEYS, named_columns, read_label_rows, read_patient_rows
from shared.sheets.folders import folder_labels
from shared.sheets.labelling import Claim, Labelling, settle
from shared.sheets.mappings import label_mapping
from shared.sheets.matching import Match, Matcher
from shared.sheets.patients import with_patients
from shared.sheets.tables import HeaderNotFound, Row
from shared.storage.home import Home
from shared.storage.settings import SETTINGS_FILE, Settings, data_folder, load_settings

__all__ = ["Intake", "Labelling", "Labels", "Scans", "label", "own_sheet", "take_in"]

Scans = Path | str | Sequence[Case] | None
"""A folder, cases made from arrays, or None for the site's usual folder."""
Labels = Path | str | Mapping[str, str] | None
"""A sheet, labels by case id, or None for the folder's own."""

_OVERFLOW = "it has more cells than the header. Put a cell that holds the separator in quotes."


@dataclass(frozen=True)
class Intake:
    """A folder's cases. It holds no labels."""

    home: Home
    folder: Path
    inventory: Inventory
    settings: Settings

    @property
    def cases(self) -> list[Case]:
        return self.inventory.cases


def own_sheet(folder: Path) -> Path | None:
    """The folder's `labels.csv`, else its `labels.xlsx`, in any letter case."""
    found = [path for path in folder.glob("[Ll][Aa][Bb][Ee][Ll][Ss].*") if path.is_file()]
    sheets = (path for path in found if path.name.lower() in ("labels.csv", "labels.xlsx"))
    return min(sheets, key=lambda path: (path.name.lower(), path.name.swapcase()), default=None)


def take_in(
    home: Home,
    data: Scans,
    *,
    modality: Modality | None = None,
    hu_offset: int | None = None,
    allow_empty: bool = False,
) -> Intake:
    """Find the cases, with the patients that the folder's own sheet names."""
    settings = load_settings(home)
    if not isinstance(data, Path | str | None):
        return Intake(home, Path(), _given(data), settings)
    folder = data_folder(settings, Path(data) if data else None)
    if folder.is_file():
        raise Refusal(f"{folder} is a file. Name the folder that holds the scans with --data.")
    if not folder.is_dir():
        raise Refusal(
            f"There is no folder {folder}. Name the folder of scans with --data, "
            f"or as data in {home.root / SETTINGS_FILE}."
        )
    typed = {"modality": modality, "hu_offset": hu_offset}
    reading = settings.reading.model_copy(update={k: v for k, v in typed.items() if v is not None})
    settings = settings.model_copy(update={"reading": reading})
    inventory = find_cases(folder, reading, home.folder("index"))
    if not inventory.cases and not allow_empty:
        raise Refusal(_why_empty(home, folder, inventory, reading.modality))
    skipped = [it for it in inventory.entries if it.status == "skipped" and not it.case]
    if not allow_empty and (scans := [it for it in skipped if not _is_no_scan(it.file)]):
        others = f" and {len(scans) - 1:,} more" if len(scans) > 1 else ""
        note(f"Skipped {scans[0].file}{others}: `{home.command} scan` says why.")
    return _with_own_patients(Intake(home, folder, inventory, settings))


def label(
    intake: Intake,
    labels: Labels,
    *,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    classes: Sequence[str] | None = None,
) -> Labelling:
    """Read `labels`, else the folder's own sheet, else its class folders.

    `columns` holds ROLE=HEADER pairs, and `mapping` LABEL=CLASS pairs or names of mappings.
    Refuses if no case gets a label, or if one gets a label outside `classes`.
    """
    options, named = intake.settings.sheet, named_columns(columns)
    to_class = label_mapping(options, mapping, intake.home.root)
    if isinstance(labels, Mapping):
        ids = {case.id for case in intake.cases}
        claims = [
            Claim(name, Match([case]) if case in ids else Match(problem="no case has that id"))
            for case, name in labels.items()
        ]
        return settle("The labels given", intake.cases, claims, to_class, classes)
    if labels is None and intake.cases and not intake.inventory.entries:
        raise WrongUsage("Cases made from arrays need labels={case id: label}.")
    sheet = Path(labels) if labels else own_sheet(intake.folder)
    if sheet is None:
        expected = {*to_class, *map(label_key, classes or ())}
        pairs = folder_labels(intake.inventory, intake.folder, expected)
        claims = [Claim(name, Match([case])) for case, name in pairs]
        return settle(str(intake.folder), intake.cases, claims, to_class, classes)

    rows = read_label_rows(sheet, options, named)
    if not rows:
        raise Refusal(f"{sheet} has a header but no rows. Add a row for each scan.")
    matches, cases = _match(intake, sheet, rows)
    claims = [
        Claim(row.cells["label"], match, row.number)
        for row, match in zip(rows, matches, strict=True)
    ]
    return settle(sheet.name, cases, claims, to_class, classes)


def _is_no_scan(file: str) -> bool:
    path = Path(file)
    return path.name.startswith(".") or path.suffix.lower() in (".csv", ".xlsx", ".pt", ".pub")


def _given(cases: Sequence[Case]) -> Inventory:
    if not cases or len({case.id for case in cases}) < len(cases):
        raise WrongUsage("Give at least one case, and each an id of its own.")
    return Inventory(sorted(cases, key=lambda case: case.id), [])


def _match(intake: Intake, sheet: Path, rows: list[Row]) -> tuple[list[Match], list[Case]]:
    matcher = Matcher(intake.inventory, intake.folder, sheet, rows, intake.settings.sheet)
    matches = [matcher.match(row) for row in rows]
    matches = [
        replace(match, problem=_OVERFLOW) if row.overflows else match
        for row, match in zip(rows, matches, strict=True)
    ]
    stated = [
        (match.cases[0], row.cells.get("patient", ""))
        for row, match in zip(rows, matches, strict=True)
        if not match.problem
    ]
    return matches, with_patients(intake.cases, stated)


def _with_own_patients(intake: Intake) -> Intake:
    sheet = own_sheet(intake.folder)
    if sheet is None:
        return intake
    try:
        rows = read_patient_rows(sheet, intake.settings.sheet)
    except HeaderNotFound:
        return intake
    except (Refusal, OSError) as error:
        note(f"No patient ids were taken from {sheet.name}. {error}")
        return intake
    _, cases = _match(intake, sheet, [row for row in rows if any(map(row.cells.get, SCAN_KEYS))])
    return replace(intake, inventory=replace(intake.inventory, cases=cases))


def _why_empty(home: Home, folder: Path, inventory: Inventory, modality: Modality | None) -> str:
    if not inventory.entries:
        return (
            f"{folder} is empty: it holds no scans. "
            "Name a folder of DICOM, NIfTI, PNG, JPEG or TIFF files with --data."
        )
    reasons = [f"{entry.file}: {entry.reason}" for entry in inventory.entries]
    kind = {"ct": "CT ", "xray": "X-ray ", None: ""}[modality]
    return (
        f"{folder} holds no usable {kind}scans:\n{listing(reasons)}\n"
        f"Name another folder with --data; `{home.command} scan` explains every file."
    )
