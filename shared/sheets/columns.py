"""The columns of a label sheet, by their usual names or those that the user gives."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import get_args

from shared.errors import WrongUsage
from shared.sheets.options import ColumnRole, SheetOptions
from shared.sheets.tables import Row, header_key, read_table

SCAN_KEYS = ("case", "file", "study", "accession")
"""The columns that name one scan, most exact first."""

# Names joined by | rank alike, so a sheet in which two of them disagree is refused.
USUAL_NAMES: dict[str, Sequence[str]] = {
    "case": ["case", "case id"],
    "file": [
        *("file", "file path", "path", "image path", "file name", "image file", "image name"),
        *("image", "image index", "image id", "scan", "folder"),
    ],
    "study": ["study instance uid", "study uid", "study"],
    "accession": ["accession", "accession number", "accession no", "accession nr", "acc no"],
    "patient": ["patient", "patient id", "mrn", "patient number", "subject id", "subject"],
    "date": ["date", "study date|scan date|exam date", "label date|test date|report date"],
    "label": ["label", "labels|class|finding|findings|finding labels|diagnosis|category"],
}


def named_columns(pairs: Sequence[str]) -> dict[str, str]:
    named = {}
    for pair in pairs:
        role, _, header = (part.strip() for part in pair.partition("="))
        if role.lower() not in USUAL_NAMES or not header:
            raise WrongUsage(
                f'--column takes ROLE=HEADER, not "{pair}". '
                f"The roles are {', '.join(get_args(ColumnRole))}."
            )
        named[role.lower()] = header
    return named


def read_label_rows(path: Path, options: SheetOptions, named: dict[str, str]) -> list[Row]:
    return _read(path, "label", USUAL_NAMES, options, named)


def read_patient_rows(path: Path, options: SheetOptions) -> list[Row]:
    """The label column is not looked at, so it can neither leak nor cause a failure."""
    return _read(path, "patient", (*SCAN_KEYS, "patient"), options, {})


def _read(
    path: Path, needed: str, roles: Collection[str], options: SheetOptions, named: dict[str, str]
) -> list[Row]:
    preferred = {str(role): header for role, header in options.columns.items() if header} | named
    taken = {header_key(header) for header in preferred.values()}
    names = {role: [n for n in USUAL_NAMES[role] if header_key(n) not in taken] for role in roles}
    for role in preferred.keys() & names.keys():
        # The settings describe the site's own sheets; one that cp3net wrote must still be read.
        names[role] = [preferred[role]] if role in named else [preferred[role], role]

    def lacking(found: Collection[str]) -> str:
        for role in roles:
            if role in preferred and role not in found and (role in named or "case" not in found):
                return f'has no column "{preferred[role]}", which was named as the {role}.'
        if needed not in found:
            return f'has no "{needed}" column. Add that header, or use --column {needed}=HEADER.'
        if not {*SCAN_KEYS, "patient"} & (set(found) - {needed}):
            return (
                'has no "file", "study", "accession" or "patient" column to find the scans by. '
                "Add such a header, or name one, as in --column file=HEADER."
            )
        return ""

    return read_table(path, names, lacking, options.worksheet)
