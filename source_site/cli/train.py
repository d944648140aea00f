from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console import options
from shared.console.frame import new_app
from shared.console.messages import listing, say
from shared.errors import WrongUsage
from shared.names import BackboneName

if TYPE_CHECKING:
    from source_site.training import Training

app = new_app()


@app.command()
def train(
    data: options.Data = None,
    labels: options.Labels = None,
    modality: options.ModalityName = None,
    recipe: options.Recipe = "default",
    backbone: Annotated[
        BackboneName | None, typer.Option(help="The network. Default: the recipe's.")
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The backbone's published weights, to download nothing."),
    ] = None,
    from_run: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Start from an earlier run, with a new last layer."),
    ] = None,
    freeze: options.Freeze = None,
    normal_class: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS", help="The class that means nothing was found. Default: by its name."
        ),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(metavar="E", help="Train with differential privacy for each patient; try 8."),
    ] = None,
    delta: Annotated[
        float | None, typer.Option(metavar="D", help="The δ that goes with ε. Default: 1e-6.")
    ] = None,
    columns: options.Columns = None,
    mapping: options.LabelMap = None,
    hu_offset: options.HuOffset = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    report: options.Report = None,
    shareable_report: options.ShareableReport = None,
) -> None:
    """Train a classifier on labelled scans.

    Example: source-site train --data scans --labels labels.csv --modality xray
    """
    if epsilon is not None and shareable_report:
        raise WrongUsage(
            "A report's figures are not covered by --epsilon, so none is fit to share. "
            "Use --report, and keep it at this site."
        )
    from source_site import training

    result = training.train(
        data,
        labels,
        modality,
        recipe=recipe,
        backbone=backbone,
        weights=weights,
        from_run=from_run,
        freeze=freeze,
        normal=normal_class,
        epsilon=epsilon,
        delta=delta,
        columns=columns or (),
        mapping=mapping or (),
        hu_offset=hu_offset,
        epochs=epochs,
        steps=steps,
        batch_size=batch_size,
        device=device,
        seed=seed,
    )
    _summarise(result)
    if report or shareable_report:
        from shared.report.page import write_report
        from source_site.training_report import training_report

        write_report(training_report(result), report, shareable_report)


def _summarise(result: "Training") -> None:
    manifest, cases = result.run.manifest, result.run.record.cases
    counts = Counter(case.label for case in cases)
    mix = ", ".join(f"{counts[index]:,} {name}" for index, name in enumerate(manifest.classes))
    patients = len({case.patient for case in cases})
    say(f"Finished run {result.run.id}: {len(cases):,} cases of {patients:,} patients ({mix}).")
    if held_out := result.validation.results(manifest.classes):
        auc = "" if held_out.auc is None else f", AUC {held_out.auc:.3f}"
        how = "cross-validated" if result.validation.cross_validated else "held-out"
        say(
            f"On {held_out.patients:,} {how} patients: accuracy {held_out.accuracy:.1%}, "
            f"balanced accuracy {held_out.balanced_accuracy:.1%}{auc}."
        )
    else:
        say("Not validated: that needs ten patients that the model did not train on.")
    if manifest.card.shortcuts:
        say(manifest.card.shortcuts.describe())
    if guarantee := manifest.privacy.guarantee:
        say(f"{guarantee.describe()} The counts and scores above stay at this site.")
    if result.left_out:
        say(f"Left out:\n{listing(result.left_out)}")
    say("Next: source-site export")
