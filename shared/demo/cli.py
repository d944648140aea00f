"""The `two-site-demo` command."""

from pathlib import Path
from typing import Annotated

import typer

from shared.console.frame import DISCLAIMER, new_app, run
from shared.console.messages import say, table

app = new_app()


@app.command(epilog="Example: two-site-demo --federated --out demo-output")
def two_site_demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="An earlier demo's files there are replaced.")
    ] = Path("demo-output"),
    federated: Annotated[
        bool, typer.Option("--federated", help="Deliver by the service on loopback, not by hand.")
    ] = False,
    backbone: Annotated[
        str, typer.Option(metavar="NAME", help="Any other than tiny downloads its weights.")
    ] = "tiny",
) -> None:
    """Train at one pretend hospital and adapt at another, with the real commands."""
    from shared.demo.story import run_demo

    demo = run_demo(out, federated=federated, backbone=backbone)
    rows = [
        (name, f"{scores.accuracy:.1%}", f"{scores.balanced_accuracy:.1%}")
        for name, scores in (("Before adapting", demo.before), ("After adapting", demo.after))
    ]
    say()
    say(table((f"Hospital B, {demo.studies} studies", "Accuracy", "Balanced accuracy"), rows))
    say(f"\nSent:     {demo.sent}\nReceived: {demo.received}\nAdapted:  {demo.adapted}")
    say(f"\nThe scans are synthetic, so these figures say nothing about patients. {DISCLAIMER}")


def main() -> None:
    run(app)
