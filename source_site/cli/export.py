"""`source-site export`."""

from pathlib import Path
from typing import Annotated

import typer

from shared.console.frame import new_app
from shared.console.messages import say

app = new_app()


@app.command()
def export(
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the newest run.")] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The public key goes beside it, as .pub.")
    ] = Path("bundle.pt"),
    intended_use: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the model is for.")
    ] = None,
    population: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Whom it was trained on.")
    ] = None,
    label_definitions: Annotated[
        str | None, typer.Option(metavar="TEXT", help="How each label was decided.")
    ] = None,
    allow_leak: Annotated[
        bool,
        typer.Option(
            "--allow-leak", help="Export in spite of a clear leak. The bundle and the log say so."
        ),
    ] = False,
) -> None:
    """Test a trained model for leakage, sign it, and write it with its public key.

    The model card's three statements default to [card] in settings.toml, else "not stated".

    \b
    Example:
      source-site export --population "Adults in the emergency department, 2020-2021"
    """
    from source_site import export as exporting

    done = exporting.export(
        run,
        out,
        intended_use=intended_use,
        population=population,
        label_definitions=label_definitions,
        allow_leak=allow_leak,
    )
    bundle = done.bundle
    if done.spending:
        say(done.spending.describe())
    say(
        f"Exported run {done.run} as release {bundle.manifest.sequence}, "
        f"model {bundle.short_identity}.\n"
        f"Send {done.path} ({len(bundle.content) / 1e6:,.1f} MB) and {done.key_path}.\n"
        "Give the key's fingerprint by another channel, such as the telephone:\n"
        f"  {bundle.signer}"
    )
