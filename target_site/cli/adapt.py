from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console import options
from shared.console.frame import new_app
from shared.console.messages import listing, say
from shared.console.shares import class_share

if TYPE_CHECKING:
    from target_site.adaptation import Adaptation

app = new_app()


@app.command()
def adapt(
    model: Annotated[Path, typer.Option(metavar="FILE", help="The source's bundle.")],
    data: options.Data = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The adapted bundle.")] = Path(
        "adapted.pt"
    ),
    expect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=SHARE", help="A class's usual share here, as in normal=95%. Repeatable."
        ),
    ] = None,
    to_label: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="List the cases most worth labelling, to be filled in."),
    ] = None,
    how_many: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many cases --to-label lists.")
    ] = 30,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labels for some cases. Without this, none are read."),
    ] = None,
    report: options.Report = None,
    shareable_report: options.ShareableReport = None,
    columns: options.Columns = None,
    mapping: options.LabelMap = None,
    recipe: options.Recipe = "default",
    freeze: options.Freeze = None,
    hu_offset: options.HuOffset = None,
    epochs: options.Epochs = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    device: options.Device = "auto",
    seed: options.Seed = 0,
) -> None:
    """Check a model's fit to this site's scans, and adapt it to them.

    Example: target-site adapt --model bundle.pt --data scans
    """
    from target_site import adaptation

    result = adaptation.adapt(
        model,
        data,
        out,
        labels=labels,
        expect=dict(class_share("--expect", it) for it in expect or ()),
        to_label=to_label,
        how_many=how_many,
        recipe=recipe,
        freeze=freeze,
        columns=columns or (),
        mapping=mapping or (),
        hu_offset=hu_offset,
        epochs=epochs,
        steps=steps,
        batch_size=batch_size,
        device=device,
        seed=seed,
    )
    _summarise(result, out, to_label)
    if report or shareable_report:
        from target_site.reports import adaptation_report, write_report

        write_report(adaptation_report(result, device), report, shareable_report)


def _summarise(result: "Adaptation", out: Path, to_label: Path | None) -> None:
    from target_site.adaptation.verdict import verdict

    for line in verdict(result.findings):
        say(line)
    if shortcuts := result.bundle.manifest.card.shortcuts:
        say(f"From the source: {shortcuts.describe()}")
    if result.left_out:
        say(f"Left out:\n{listing(result.left_out)}")
    if to_label:
        say(
            f"Wrote {to_label}. Fill in its label column, and adapt again with --labels {to_label}."
        )
    say(f"Wrote {out}, which must stay at this site. Next: target-site predict --model {out}")
