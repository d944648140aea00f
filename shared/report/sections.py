"""Parts that the reports of both sites have."""

from collections.abc import Sequence

from shared.bundle.manifest import Manifest
from shared.report.page import Section

_MOST_LEFT_OUT = 200


def model_facts(manifest: Manifest) -> dict[str, str]:
    card, kind = manifest.card, {"ct": "CT", "xray": "X-ray"}[manifest.preprocessing.modality]
    return {
        "Network": f"{manifest.network.backbone} for chest {kind}, {manifest.recipe} recipe",
        "Classes": ", ".join(manifest.classes),
        "Intended use": card.statements.intended_use,
        "Population": card.statements.population,
        "Label definitions": card.statements.label_definitions,
        "Shortcut check": card.shortcuts.describe() if card.shortcuts else "Could not check.",
    }


def left_out_section(reasons: Sequence[str]) -> list[Section]:
    lines = list(reasons[:_MOST_LEFT_OUT])
    if len(reasons) > len(lines):
        lines.append(f"And {len(reasons) - len(lines):,} more.")
    return [Section("Left out", lines, names_patients=True)] if lines else []
