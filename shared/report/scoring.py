"""Scores in words and tables, the same for the terminal and for a report."""

from collections.abc import Sequence

from shared.console.messages import table
from shared.metrics.arrays import Floats, Integers
from shared.metrics.intervals import Assessment, Interval
from shared.report.charts import reliability_chart, roc_chart
from shared.report.page import Section, Table, Tile, Tone

_UNDEFINED = "–"
_GOOD_BALANCED_ACCURACY = 0.8


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return _UNDEFINED
    return f"{value:.1%}" + (f" ({span(interval)})" if interval else "")


def span(interval: Interval) -> str:
    return f"{100 * interval.low:.1f}–{100 * interval.high:.1f}"


def area(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return _UNDEFINED
    return f"{value:.3f}" + (f" ({interval.low:.3f}–{interval.high:.3f})" if interval else "")


def as_text(content: Table) -> str:
    return "\n".join(filter(None, [table(content.header, content.rows), content.caption]))


def judge(found: Assessment) -> tuple[Tone, str]:
    """A tone and a sentence, which rest on the interval and not on the score alone."""
    scores, (low, high) = found.scores, found.intervals.balanced_accuracy
    present = [name for name, own in scores.per_class.items() if own.cases]
    figure = f"{scores.balanced_accuracy:.0%} (95% interval {low:.0%} to {high:.0%})"
    if len(present) == 1:
        return "caution", (
            f"Only {present[0]} cases were scored, which cannot show that the model tells classes "
            f"apart. Its sensitivity is {figure}."
        )
    if low <= 1 / len(present):
        return "bad", f"Not shown to beat chance: balanced accuracy is {figure}."
    weakest = min(present, key=lambda name: scores.per_class[name].sensitivity or 0)
    caught = scores.per_class[weakest].sensitivity or 0
    if caught < _GOOD_BALANCED_ACCURACY:
        return "caution" if caught >= 0.5 else "bad", (
            f"The model gets {1 - caught:.0%} of {weakest} cases wrong. "
            f"Balanced accuracy is {figure}."
        )
    sure = low >= _GOOD_BALANCED_ACCURACY and len(present) == len(scores.per_class)
    return "good" if sure else "caution", f"Balanced accuracy is {figure}."


def score_tiles(found: Assessment) -> list[Tile]:
    scores, intervals = found.scores, found.intervals
    return [
        Tile(
            "Balanced accuracy",
            percent(scores.balanced_accuracy),
            span(intervals.balanced_accuracy),
        ),
        Tile("Accuracy", percent(scores.accuracy), span(intervals.accuracy)),
        Tile(
            "AUC", area(scores.auc), "{:.3f}–{:.3f}".format(*intervals.auc) if intervals.auc else ""
        ),
        Tile("Calibration error", f"{scores.ece:.3f}", f"Brier score {scores.brier:.3f}"),
    ]


def class_table(found: Assessment) -> Table:
    return Table(
        ["Class", "Cases", "Sensitivity", "Specificity", "AUC"],
        [
            [
                name,
                own.cases,
                percent(own.sensitivity, limits.sensitivity),
                percent(own.specificity, limits.specificity),
                area(own.auc, limits.auc),
            ]
            for (name, own), limits in zip(
                found.scores.per_class.items(), found.intervals.per_class.values(), strict=True
            )
        ],
        f"95% intervals from resampling {counted(found.patients, 'patient')}.",
    )


def cross_table(
    corner: str, classes: Sequence[str], counts: Sequence[Sequence[int]], caption: str
) -> Table:
    rows: list[list[str | int]] = [[name, *row] for name, row in zip(classes, counts, strict=True)]
    return Table([corner, *classes], rows, caption, shaded=True)


def confusion_table(found: Assessment) -> Table:
    return cross_table(
        "Label \\ predicted",
        list(found.scores.per_class),
        found.scores.confusion,
        "Confusion matrix, in cases.",
    )


def score_section(
    title: str, text: Sequence[str], found: Assessment, truth: Integers, probabilities: Floats
) -> Section:
    charts = [reliability_chart(truth, probabilities)]
    if found.scores.auc is not None:
        charts.insert(0, roc_chart(truth, probabilities, list(found.scores.per_class)))
    return Section(title, text, [class_table(found), confusion_table(found)], charts)
