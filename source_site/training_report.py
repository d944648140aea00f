"""The report of `train`. Hand it to `shared.report.page.write_report`."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from shared.metrics.intervals import assess
from shared.report.charts import learning_chart
from shared.report.page import CaseList, CaseRow, Report, Section, Table, Tile, Tone, Verdict
from shared.report.scoring import counted, judge, score_section, score_tiles
from shared.report.sections import left_out_section, model_facts

if TYPE_CHECKING:
    from source_site.training import Training


def training_report(training: "Training") -> Report:
    manifest, cases, validation = (
        training.run.manifest,
        training.run.record.cases,
        training.validation,
    )
    patients = len({case.patient for case in cases})
    lines = [f"The run had {counted(len(cases), 'case')} of {counted(patients, 'patient')}."]
    tone: Tone = "caution"
    headline = "Not validated: that needs ten patients that the model did not train on."
    tiles: list[Tile] = []
    sections = []
    if validation.results(manifest.classes):
        truth, probabilities = validation.truth, np.exp(validation.log_probabilities)
        found = assess(truth, probabilities, manifest.classes, validation.patients)
        (tone, headline), tiles = judge(found), score_tiles(found)
        how = "cross-validated" if validation.cross_validated else "held-out"
        lines[0] += (
            f" The scores are of {found.patients:,} {how} patients of this hospital, and say "
            "little of any other."
        )
        sections.append(score_section("Scores", [], found, truth, probabilities))
    lines.append(
        "Probabilities were calibrated at this site, on those patients, and at no other."
        if manifest.calibration
        else "Probabilities were not calibrated."
    )
    if shortcuts := manifest.card.shortcuts:
        lines.append(shortcuts.describe())
        if shortcuts.found and tone == "good":
            tone, headline = "caution", f"{headline} It may rest on a shortcut."
    if guarantee := manifest.privacy.guarantee:
        lines.append(f"{guarantee.describe()} That guarantee does not cover this report.")
    counts = Counter(case.label for case in cases)
    mix = Table(
        ["Class", "Cases"], [[name, counts[at]] for at, name in enumerate(manifest.classes)]
    )
    charts = [learning_chart(training.losses)] if training.losses else []
    sections += [Section("Training", [], [mix], charts), *left_out_section(training.left_out)]
    return Report(
        "Training",
        patients,
        Verdict(tone, headline, lines),
        tiles,
        sections,
        {"Run": training.run.id, **model_facts(manifest)},
        lambda: _case_list(training),
    )


def _case_list(training: "Training") -> CaseList:
    classes, validation = training.run.manifest.classes, training.validation
    rows = []
    for index, own in zip(validation.indices, np.exp(validation.log_probabilities), strict=True):
        case, chosen = training.run.record.cases[index], own.argmax()
        cells = [case.id, classes[case.label], classes[chosen], *own.tolist()]
        rows.append(CaseRow(cells, flagged=bool(chosen != case.label)))
    return CaseList(
        ["Case", "Label", "Chosen", *(f"p {name}" for name in classes)],
        sorted(rows, key=lambda row: not row.flagged),
        "Each was scored by a model that had not seen its patient. Errors are shaded.",
    )
