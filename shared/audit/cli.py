"""The `bundle-audit` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from shared.console.frame import new_app, run
from shared.console.messages import say
from shared.console.options import Json

app = new_app()


@app.command()
def bundle_audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The bundle.")],
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The signer's public key. No audit passes without it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Verify a bundle's signature, account for its every byte and list all that it holds.

    Exits 0 only if the audit passes.

    \b
    Example:
      bundle-audit bundle.pt --key bundle.pub
    """
    from shared.audit.findings import audit
    from shared.audit.text import render

    result = audit(file, key)
    say(json.dumps(result.as_json(), indent=2) if as_json else render(result))
    raise typer.Exit(0 if result.passed else 1)


def main() -> None:
    run(app)
