"""`enrol`, `join` and `status`."""

from pathlib import Path
from typing import Annotated

import typer

from shared.console.frame import new_app
from shared.console.messages import say, table
from shared.console.options import Data, Json

app = new_app()


@app.command(epilog="Example: target-site enrol invitation.json --proxy proxy.example.org:3128")
def enrol(
    invitation: Annotated[Path, typer.Argument(help="The invitation.json that the source sent.")],
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("node.pub"),
    fingerprint: Annotated[
        str | None,
        typer.Option(metavar="HEX", help="Refuse an invitation with another fingerprint."),
    ] = None,
    proxy: Annotated[
        str | None, typer.Option(metavar="URL", help="The hospital's proxy. Default: HTTPS_PROXY.")
    ] = None,
    proxy_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its certificate, if it inspects TLS.")
    ] = None,
) -> None:
    """Take up a source's invitation, and write this node's public key."""
    from target_site.service import membership

    made = membership.enrol(
        invitation, out, fingerprint=fingerprint, proxy=proxy, proxy_ca=proxy_ca
    )
    say(f"The source is {made.invitation.address}; its invitation's fingerprint is")
    say(f"{made.invitation.fingerprint}.")
    say(f"Send it {out}, whose fingerprint is {made.key.fingerprint}.")
    say("Then run `target-site join`.")


@app.command(epilog="Example: target-site join --data /srv/scans")
def join(
    data: Data = None,
    receipt_minutes: Annotated[
        int,
        typer.Option(
            min=0,
            max=10_080,
            metavar="N",
            help="Hide how long adapting takes: report its end in steps of N minutes.",
        ),
    ] = 10,
) -> None:
    """Receive, verify and adapt the source's models, until stopped."""
    from target_site.service import joining

    joining.join(data, receipt_minutes)


@app.command(epilog="Example: target-site status")
def status(as_json: Json = False) -> None:
    """Test the link to the source, and list its models. Exits 1 if anything is wrong."""
    from shared.bundle.signed import short
    from shared.service.records import spell_time
    from target_site.service.status import node_status

    found = node_status()
    rows = [
        (
            short(it.identity),
            spell_time(it.checked),
            it.receipt,
            short(it.adapted or "-"),
            "yes" if it.approved else "no",
        )
        for it in found.models
    ]
    lines = [
        f"Source: {found.source}, {'reachable' if found.reachable else 'not connected'}",
        f"Node: {'running' if found.running else 'stopped'}; it logs its messages in "
        f"{found.sent_log}",
        table(("Model", "Checked", "Receipt", "Adapted as", "Approved"), rows)
        if rows
        else "No model has arrived yet.",
        *([f"A model is arriving: {found.percent_arrived}%."] if found.percent_arrived else []),
        *(f"Problem: {fault}" for fault in found.faults),
    ]
    say(found.model_dump_json(indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(1 if found.faults else 0)
