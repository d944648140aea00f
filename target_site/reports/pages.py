"""What each report says. Its list of cases, with the heat maps, is made only if it is shown."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from shared.compute.hardware import Hardware
from shared.report.charts import learning_chart
from shared.report.page import CaseList, Report, Section, Tile, Tone, Verdict
from shared.report.scoring import counted, cross_table, score_section, score_tiles
from shared.report.sections import left_out_section
from shared.storage.home import Home
from target_site.adaptation.verdict import verdict as adaptation_verdict
from target_site.answers import answer, calibration_note
from target_site.evaluation.summary import group_table, overview_table, verdict
from target_site.model import Model
from target_site.reports.parts import case_list, facts, fit_section, review_section

if TYPE_CHECKING:
    from target_site.adaptation import Adaptation
    from target_site.evaluation import Evaluation
    from target_site.prediction import Predictions

_MOST_CLASS_TILES = 6


def prediction_report(predictions: "Predictions") -> Report:
    model, answers = predictions.model, predictions.answers
    statuses = Counter(it.status for it in answers)
    found = Counter(it.prediction for it in answers if it.prediction)
    unanswered = len(answers) - statuses["ok"]
    tone: Tone = "good"
    headline = f"The model answered {'all ' * (len(answers) > 1)}{counted(len(answers), 'case')}."
    if unanswered:
        tone = "caution" if statuses["ok"] else "bad"
        headline = (
            f"The model gave no answer for {unanswered:,} of {counted(len(answers), 'case')}."
        )
    lines = [
        "A case marked review or failed has no finding, which does not mean that it is normal."
    ]
    lines = [*lines * bool(unanswered), "Only labels can show how many predictions are right."]
    tiles = [
        Tile(name, f"{count:,}", "predicted")
        for name, count in found.most_common(_MOST_CLASS_TILES)
    ]
    return Report(
        "Predictions",
        len({it.case.patient for it in answers}),
        Verdict(tone, headline, [*lines, calibration_note(model)]),
        [*tiles, *(Tile(it, f"{statuses[it]:,}", "no finding") for it in ("review", "failed"))],
        [*review_section(answers), *fit_section(model)],
        facts(model),
        lambda: case_list(
            model,
            answers,
            {"Prediction": [it.prediction or "" for it in answers]},
            [it.status != "ok" for it in answers],
            "Cases without a finding are shaded.",
        ),
    )


def evaluation_report(evaluation: "Evaluation") -> Report:
    model, cases, failed = evaluation.model, evaluation.cases, evaluation.labels.failed
    answers = [*cases.answers, *(it for it, _ in failed)]
    labels = [*(cases.classes[it] for it in cases.truth), *(label for _, label in failed)]
    sections = [score_section("Scores", [], evaluation.overall, cases.truth, cases.probabilities)]
    if len((overview := overview_table(evaluation)).rows) > 1:
        sections.append(Section("Side by side", tables=[overview]))
    unstated = [
        it for it in ("scanner", "sex", "age") if all(g.factor != it for g in evaluation.groups)
    ]
    sections.append(
        Section(
            "By scanner, sex and age",
            [f"The files do not state: {', '.join(unstated)}."] if unstated else [],
            [group_table(evaluation)] if evaluation.groups else [],
        )
    )
    sections += review_section(answers) + fit_section(model)
    return Report(
        "Evaluation",
        evaluation.overall.patients,
        verdict(evaluation),
        score_tiles(evaluation.overall),
        sections + left_out_section(evaluation.labels.problems),
        facts(model),
        lambda: case_list(
            model,
            answers,
            {"Label": labels, "Chosen": [it.chosen for it in answers]},
            [it.chosen != label for it, label in zip(answers, labels, strict=True)],
            "Errors and failed cases are shaded.",
        ),
    )


def adaptation_report(adaptation: "Adaptation", device: str | Hardware = "auto") -> Report:
    model, findings = Model(adaptation.bundle, Hardware.choose(device)), adaptation.findings
    classes = model.manifest.classes
    before = adaptation.source_log_probabilities.argmax(axis=1)
    after = adaptation.log_probabilities.argmax(axis=1)
    moves = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(moves, (before, after), 1)
    cleared = sum(it.cases for it in findings.scanners if it.cleared)
    tone: Tone = "good" if findings.outcome == "adapted" else "caution"
    headline = "The model seems to fit this site."
    if cleared == 0:
        tone, headline = (
            "bad",
            "The model is not shown to fit this site, so it will give no answers.",
        )
    elif cleared < findings.cases:
        tone, headline = "caution", "The model seems to fit only some of this site's scanners."
    lines = [line.removeprefix(f"{headline} ") for line in adaptation_verdict(findings)]
    if (shortcuts := model.manifest.card.shortcuts) and shortcuts.found:
        tone = "caution" if tone == "good" else tone
        lines.append(f"From the source: {shortcuts.describe()}")
    changes = Section(
        "What adapting changed",
        ["Accuracy can have risen or fallen by at most the share of predictions that changed."],
        [cross_table("Before \\ after", classes, moves.tolist(), "Likeliest classes, in cases.")],
        [learning_chart(adaptation.losses)] if adaptation.losses else [],
    )

    def cases() -> CaseList:
        columns = {"Before": [classes[it] for it in before], "After": [classes[it] for it in after]}
        answers = answer(Home.of("target"), model, adaptation.cases)
        note = "Cases whose likeliest class changed are shaded."
        return case_list(model, answers, columns, (before != after).tolist(), note)

    return Report(
        "Adaptation",
        len({case.patient for case in adaptation.cases}),
        Verdict(tone, headline, [*lines, calibration_note(model)]),
        [
            Tile("Cases", f"{findings.cases:,}", counted(len(findings.scanners), "scanner")),
            Tile("On scanners that fit", f"{cleared:,}", f"{cleared / findings.cases:.1%}"),
            Tile("Changed", f"{findings.changed:,}", f"{findings.changed / findings.cases:.1%}"),
        ],
        [*fit_section(model), changes, *left_out_section(adaptation.left_out)],
        facts(model),
        cases,
    )
