"""Mappings from a sheet's labels to classes: built in, from a file, or typed."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from shared.errors import Refusal, WrongUsage
from shared.sheets.classes import label_key
from shared.sheets.options import SheetOptions
from shared.sheets.tables import read_table

# The groups on which COVID-CAPS is pre-trained (Afshar et al., 2020).
_NIH_GROUPS = {
    "no_finding": ["No Finding"],
    "tumours": ["Infiltration", "Mass", "Nodule"],
    "pleural": ["Effusion", "Pleural_Thickening", "Pneumothorax"],
    "infection": ["Consolidation", "Pneumonia"],
    "other": ["Atelectasis", "Cardiomegaly", "Edema", "Emphysema", "Fibrosis", "Hernia"],
}
BUILT_IN = {
    "nih-chestxray14": {label: group for group, labels in _NIH_GROUPS.items() for label in labels}
}


def label_mapping(options: SheetOptions, typed: Sequence[str], home: Path) -> dict[str, str]:
    """Each label's class by `label_key`; empty drops it. What is typed overrules the settings."""
    mapping = _stored(options.map_from, home) if options.map_from else {}
    mapping |= _keyed(options.map.items(), "[sheet.map] in the settings")
    for name in (item for item in typed if "=" not in item):
        mapping |= _stored(name, Path())
    pairs = (item.rpartition("=")[::2] for item in typed if "=" in item)
    return mapping | _keyed(pairs, "--map")


def _stored(name: str, folder: Path) -> dict[str, str]:
    if name.lower() in BUILT_IN:
        return _keyed(BUILT_IN[name.lower()].items(), name)
    path = folder / Path(name).expanduser()
    if not path.is_file():
        raise WrongUsage(
            f'The mapping "{name}" is not LABEL=CLASS, a file, or {" or ".join(BUILT_IN)}.'
        )

    def lacking(found: Collection[str]) -> str:
        return "" if len(found) == 2 else 'needs the two columns "label" and "class".'

    rows = read_table(path, {"label": ["label"], "class": ["class"]}, lacking)
    return _keyed(((row.cells["label"], row.cells["class"]) for row in rows), str(path))


def _keyed(pairs: Iterable[Sequence[str]], origin: str) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for label, name in pairs:
        earlier = mapping.setdefault(label_key(label), name.strip())
        if label_key(earlier) != label_key(name):
            raise Refusal(
                f'{origin} maps "{label}" to both "{earlier}" and "{name}". Keep one of them.'
            )
    return mapping
