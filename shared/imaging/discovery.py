"""From a folder to its cases."""

from pathlib import Path

from shared.imaging.cases import Case, FileEntry, Inventory
from shared.imaging.options import ReadOptions


def find_cases(data: Path, options: ReadOptions, index_folder: Path | None = None) -> Inventory:
    suffixes = {".jpg", ".jpeg", ".png", ".tif", ".tiff"}
    names = sorted(
        path.relative_to(data).as_posix()
        for path in data.rglob("*")
        if path.suffix.lower() in suffixes
    )
    return Inventory(
        [Case(name, name, (data / name,), options.modality) for name in names],
        [FileEntry(name, "used", name, "") for name in names],
    )
