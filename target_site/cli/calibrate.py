from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console import options
from shared.console.frame import new_app
from shared.console.messages import listing, say
from shared.console.shares import class_share, share

if TYPE_CHECKING:
    from target_site.confidence import Calibration

app = new_app()


@app.command()
def calibrate(
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An adapted bundle. Default: the approved one."),
    ] = None,
    data: options.Data = None,
    labels: options.Labels = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The calibrated bundle.")
    ] = Path("calibrated.pt"),
    sensitivity: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS=SHARE", help="Set a threshold that catches this much of a class."
        ),
    ] = None,
    prevalence: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE", help="For that class's predictive values. Default: the labels'."
        ),
    ] = None,
    coverage: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="Review doubtful cases, by prediction sets that cover this much of each class.",
        ),
    ] = None,
    columns: options.Columns = None,
    mapping: options.LabelMap = None,
    hu_offset: options.HuOffset = None,
    device: options.Device = "auto",
) -> None:
    """Fit probabilities and thresholds to labels drawn at random from this site.

    Example: target-site calibrate --model adapted.pt --labels labels.csv --sensitivity covid=95%
    """
    from target_site import confidence

    result = confidence.calibrate(
        model,
        data,
        labels,
        out,
        sensitivity=None if sensitivity is None else class_share("--sensitivity", sensitivity),
        prevalence=None if prevalence is None else share("--prevalence", prevalence),
        coverage=None if coverage is None else share("--coverage", coverage),
        columns=columns or (),
        mapping=mapping or (),
        hu_offset=hu_offset,
        device=device,
    )
    _summarise(result)
    say(f"Wrote {out}, which must stay at this site. Next: target-site predict --model {out}")


def _summarise(result: "Calibration") -> None:
    from shared.report.page import Table
    from shared.report.scoring import as_text, counted, percent

    before, after, intervals = result.before, result.after.scores, result.after.intervals
    say(
        f"Calibrated on {counted(after.cases, 'case')} of {result.after.patients:,} patients. "
        "Figures are out-of-fold, with 95% intervals.\n"
        f"Calibration error went from {before.ece:.3f} to {after.ece:.3f}, "
        f"and the Brier score from {before.brier:.3f} to {after.brier:.3f}.\n"
    )
    rows: list[list[str | int]] = [
        [
            name,
            own.cases,
            percent(before.per_class[name].sensitivity),
            percent(own.sensitivity, intervals.per_class[name].sensitivity),
            percent(own.specificity, intervals.per_class[name].specificity),
        ]
        for name, own in after.per_class.items()
    ]
    header = ["Class", "Cases", "Sensitivity before", "Sensitivity", "Specificity"]
    say(as_text(Table(header, rows)) + "\n")
    if (point := result.confidence.operating_point) and (values := result.predictive_values):
        say(
            f"Operating point: {rows[point.class_index][0]} from a probability of "
            f"{point.threshold:.3g}. At a prevalence of {values.prevalence:.1%}, expect predictive "
            f"values of {percent(values.positive)} (positive) and {percent(values.negative)} "
            "(negative)."
        )
    if sets := result.sets:
        covered = ", ".join(f"{value:.1%} of {name}" for name, value in sets.coverage.items())
        say(
            f"Prediction sets cover {covered}. They hold {sets.mean_size:.2f} classes on average, "
            f"and send {sets.doubtful:.1%} of cases to review."
        )
    if concerns := sum(bool(it.concern) for it in result.labels.unseen.answers):
        say(f"{concerns:,} of these cases are marked review, which calibrating does not change.")
    left_out = result.labels.left_out
    if trained_on := result.labels.trained_on:
        left_out.insert(0, f"{counted(trained_on, 'case')} of patients that adapt --labels saw")
    if left_out:
        say(f"Left out:\n{listing(left_out)}")
