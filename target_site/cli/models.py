"""`target-site models`: which model this site uses."""

import json
from typing import Annotated

import typer

from shared.commands.keys import Reason, example
from shared.console.frame import new_app
from shared.console.messages import say, table
from shared.console.options import Json
from shared.storage.home import Home

_MODEL = typer.Argument(metavar="MODEL", help="A bundle file, or an identity from `models list`.")

group = new_app("List the models kept here, approve one, or go back to an earlier one.")
app = new_app()
app.add_typer(group, name="models")


@group.command("list", epilog=example("target-site models list"))
def list_models(as_json: Json = False) -> None:
    """List every model that this site has received or made, oldest first."""
    from shared.bundle.signed import short
    from target_site import models

    listed = models.list_models(Home.of("target"))
    if as_json:
        rows = [
            {**it.listing.model_dump(), "approved": it.approved, "revoked": it.revoked}
            for it in listed
        ]
        say(json.dumps(rows, indent=2))
        return
    cells = [
        (
            short(it.listing.identity),
            f"adapted from {short(it.listing.parent)}" if it.listing.parent else "received",
            short(it.listing.release.keys[0]),
            it.listing.release.sequence,
            f"{it.listing.release.modality} {it.listing.backbone}",
            it.listing.added[:16].replace("T", " "),
            ", ".join(["approved"] * it.approved + ["revoked"] * it.revoked),
        )
        for it in listed
    ]
    header = ("Model", "Origin", "Source key", "Release", "Network", "Added (UTC)", "State")
    say(table(header, cells) if cells else "No models yet.")


@group.command(epilog=example("target-site models approve adapted.pt"))
def approve(model: Annotated[str | None, _MODEL] = None) -> None:
    """Use a model, by default the last to arrive, wherever --model is not given."""
    from target_site import models

    say(f"Model {models.approve(Home.of('target'), model).short_identity} is approved.")


@group.command(epilog=example('target-site models restore --reason "more reviews than before"'))
def restore(model: Annotated[str | None, _MODEL] = None, reason: Reason = "not stated") -> None:
    """Go back to a model, by default the one approved before. This is logged."""
    from target_site import models

    say(f"Model {models.restore(Home.of('target'), model, reason).short_identity} is approved.")


@group.command(epilog=example('target-site models allow old-bundle.pt --reason "comparison"'))
def allow(model: Annotated[str, _MODEL], reason: Reason = "not stated") -> None:
    """Let a bundle be adapted although a newer one from its source is here. This is logged."""
    from target_site import models

    say(f"Model {models.allow(Home.of('target'), model, reason).short_identity} may be adapted.")
