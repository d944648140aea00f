from pathlib import Path
from typing import Annotated

import typer

from shared.console import options
from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, say

app = new_app()


@app.command()
def explain(
    model: options.ModelFile = None,
    data: options.Data = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for the pictures.")
    ] = Path("heat-maps"),
    cases: Annotated[
        list[str] | None,
        typer.Option(
            "--case", metavar="NAME", help="A case or accession number. Repeatable. Default: all."
        ),
    ] = None,
    class_name: Annotated[
        str | None,
        typer.Option(
            "--class",
            metavar="CLASS",
            help="Whose signs to colour. Default: the likeliest disease.",
        ),
    ] = None,
    hu_offset: options.HuOffset = None,
    device: options.Device = "auto",
) -> None:
    """Draw what the model saw, beside the plain scan.

    Example: target-site explain --model adapted.pt --data scans --case A0012
    """
    from shared.report.scoring import counted
    from target_site import explanation

    result = explanation.explain(
        model,
        data,
        out,
        cases=cases or (),
        class_name=class_name,
        hu_offset=hu_offset,
        device=device,
    )
    say(f"Wrote {counted(len(result.pictures), 'picture')}, listed in {result.index}.")
    say("A heat map shows where the model looked, not that disease is there.")
    if result.failures:
        say("Failed:\n" + listing([f"{case}: {why}" for case, why in result.failures.items()]))
        raise typer.Exit(SOME_CASES_FAILED)
