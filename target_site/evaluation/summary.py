"""An evaluation as words, as tables and as JSON. None of them names a case."""

from dataclasses import asdict

from shared.metrics.intervals import Assessment
from shared.report.page import FEWEST_SHARED_PATIENTS, Table, Verdict
from shared.report.scoring import area, counted, judge, percent
from target_site.answers import calibration_note, confidence_of
from target_site.evaluation.groups import Group
from target_site.evaluation.job import Comparison, Evaluation

_MOST_REVIEW_FOR_A_GOOD_VERDICT = 0.2


def verdict(evaluation: Evaluation) -> Verdict:
    overall, counts, comparison = evaluation.overall, evaluation.counts, evaluation.comparison
    tone, headline = judge(overall)
    scored = overall.scores.cases
    lines = [
        f"Scored {counted(scored, 'case')} of {counted(overall.patients, 'patient')}: "
        f"{counts['ok']:,} ok and {counts['review']:,} marked review, which count by the class "
        "that the model chose."
    ]
    if counts["failed"]:
        worst = overall.scores.accuracy * scored / (scored + counts["failed"])
        lines.append(
            f"Another {counts['failed']:,} failed. With those as errors, accuracy is {worst:.1%}."
        )
    if counts["fitted_to"]:
        lines.append(
            f"Left out {counted(counts['fitted_to'], 'case')} of patients whose labels the model "
            "was fitted to."
        )
    if absent := [name for name, own in overall.scores.per_class.items() if not own.cases]:
        lines.append(f"Nothing is known of {', '.join(absent)}: no case has that label.")
    if comparison:
        lines.append(_change(comparison))
    weak = [group for group in evaluation.groups if _is_weak(group, overall)]
    lines += [
        f"It does worse where {group.factor} is {group.name}: balanced accuracy "
        f"{group.assessment.scores.balanced_accuracy:.0%}."
        for group in weak
    ]
    lines.append(calibration_note(evaluation.model))
    if evaluation.cross_validated:
        lines[-1] += f" {evaluation.cross_validated:,} of those cases are scored out-of-fold here."
    unanswered = (counts["review"] + counts["failed"]) / (scored + counts["failed"])
    harmed = comparison and comparison.gain.interval.high < 0
    if tone == "good" and (weak or harmed or unanswered > _MOST_REVIEW_FOR_A_GOOD_VERDICT):
        tone = "caution"
    return Verdict(tone, headline, lines)


def overview_table(evaluation: Evaluation) -> Table:
    rows = {"This model": evaluation.overall}
    if evaluation.answered and evaluation.counts["review"]:
        rows["Its ok cases alone"] = evaluation.answered
    if evaluation.comparison:
        rows["The source's model"] = evaluation.comparison.source
    return Table(
        ["", "Cases", "Accuracy", "Balanced accuracy", "AUC", "Brier", "ECE"],
        [
            [
                name,
                it.scores.cases,
                percent(it.scores.accuracy, it.intervals.accuracy),
                percent(it.scores.balanced_accuracy, it.intervals.balanced_accuracy),
                area(it.scores.auc, it.intervals.auc),
                f"{it.scores.brier:.3f}",
                f"{it.scores.ece:.3f}",
            ]
            for name, it in rows.items()
        ],
        patients=[it.patients for it in rows.values()],
    )


def group_table(evaluation: Evaluation) -> Table:
    def row(group: Group) -> list[str | int]:
        scores, intervals = group.assessment.scores, group.assessment.intervals
        return [
            f"{group.factor}: {group.name}",
            scores.cases,
            group.review,
            percent(scores.accuracy, intervals.accuracy),
            percent(scores.balanced_accuracy, intervals.balanced_accuracy)
            if _classes_in(group.assessment) > 1
            else "one class only",
        ]

    return Table(
        ["Group", "Cases", "Review", "Accuracy", "Balanced accuracy"],
        [row(group) for group in evaluation.groups],
        patients=[group.assessment.patients for group in evaluation.groups],
    )


def as_json(evaluation: Evaluation) -> dict[str, object]:
    comparison, answered = evaluation.comparison, evaluation.answered
    return {
        "format_version": 1,
        "model": evaluation.model.bundle.identity,
        "classes": evaluation.cases.classes,
        "calibrated_here": confidence_of(evaluation.model) is not None,
        "verdict": asdict(verdict(evaluation)),
        "counts": evaluation.counts,
        **_flat(evaluation.overall),
        "ok_only": answered and _flat(answered),
        "source": comparison and _flat(comparison.source),
        "gain": comparison
        and {
            "balanced_accuracy": comparison.gain.value,
            "interval": comparison.gain.interval,
            "mended": comparison.mended,
            "spoilt": comparison.spoilt,
        },
        "groups": [
            {"factor": it.factor, "name": it.name, "review": it.review, **_flat(it.assessment)}
            for it in evaluation.groups
        ],
    }


def _flat(found: Assessment) -> dict[str, object]:
    return {
        "patients": found.patients,
        **asdict(found.scores),
        "intervals": asdict(found.intervals),
    }


def _change(comparison: Comparison) -> str:
    value, (low, high) = comparison.gain
    finding = (
        "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
    )
    return (
        f"It is {finding} the source's model: {100 * value:+.1f} points of balanced accuracy "
        f"({100 * low:+.1f} to {100 * high:+.1f}), with {counted(comparison.mended, 'error')} "
        f"mended and {comparison.spoilt:,} new."
    )


def _is_weak(group: Group, overall: Assessment) -> bool:
    found = group.assessment
    return (
        found.patients >= FEWEST_SHARED_PATIENTS
        and _classes_in(found) > 1
        and found.intervals.balanced_accuracy.high < overall.scores.balanced_accuracy
    )


def _classes_in(found: Assessment) -> int:
    return sum(own.cases > 0 for own in found.scores.per_class.values())
