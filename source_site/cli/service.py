"""`certify`, `hospitals`, `publish`, `serve` and `status`."""

from pathlib import Path
from typing import Annotated

import typer

from shared.console.frame import new_app
from shared.console.messages import say, table
from shared.console.options import Json

app = new_app()
hospitals = new_app("Enrol and remove the hospitals that the service delivers to.")
app.add_typer(hospitals, name="hospitals")

Name = Annotated[str, typer.Argument(help="What this site calls the hospital.")]


@app.command(epilog="Example: source-site certify --host models.hospital-a.example")
def certify(
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name or address that hospitals connect to."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="Its port. Default: 8443.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE")] = Path("invitation.json"),
) -> None:
    """Make or renew the service's certificate, and write the invitation."""
    from source_site.service import administration

    made = administration.certify(host, port, out)
    say(f"Certified {made.invitation.address} until {made.expires:%Y-%m-%d}.")
    say(f"Send {out} to each hospital. Its fingerprint is {made.invitation.fingerprint}.")
    if made.invitation_changed:
        say("It differs from the last one: restart `serve`, and have every hospital take it up.")


@hospitals.command(epilog='Example: source-site hospitals enrol "Hospital B" node.pub')
def enrol(
    name: Name,
    key: Annotated[Path, typer.Argument(help="The node.pub that the hospital sent.")],
    fingerprint: Annotated[
        str | None, typer.Option(metavar="HEX", help="Refuse a key with another fingerprint.")
    ] = None,
) -> None:
    """Let a hospital connect and receive models."""
    from source_site.service import administration

    hospital = administration.enrol(name, key, fingerprint)
    say(f"Enrolled {hospital.name}, whose key's fingerprint is {hospital.fingerprint}.")


@hospitals.command(epilog='Example: source-site hospitals remove "Hospital B"')
def remove(name: Name) -> None:
    """Shut a hospital out of the service."""
    from source_site.service import administration

    say(f"Removed {administration.remove(name).name}. It keeps the models that it already has.")


@app.command(epilog="Example: source-site publish bundle.pt")
def publish(
    bundle: Annotated[Path | None, typer.Argument(help="Default: the last export.")] = None,
) -> None:
    """Offer a bundle to every enrolled hospital."""
    from shared.bundle.signed import short
    from source_site.service import administration

    offer = administration.publish(bundle)
    say(f"Published model {short(offer.identity)} ({offer.size / 1e6:,.1f} MB).")
    say("`source-site serve` delivers it, and `source-site status` shows who has it.")


@app.command(epilog="Example: source-site serve")
def serve(
    listen: Annotated[
        str | None,
        typer.Option(metavar="IP", help="Default: every IPv4 address, unless the host is local."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="If a firewall forwards to another port."),
    ] = None,
) -> None:
    """Deliver the published model to hospitals, until stopped."""
    from source_site.service import serving

    serving.serve(listen, port)


@app.command(epilog="Example: source-site status")
def status(as_json: Json = False) -> None:
    """Show who has which model. Exits 1 if anything is wrong."""
    from shared.bundle.signed import short
    from shared.service.records import spell_time
    from source_site.service.status import service_status

    found = service_status()
    rows = [
        (
            it.name,
            "online" if it.online else "offline",
            spell_time(it.seen),
            short(it.holds or "-"),
            f"receiving {it.percent_delivered}%" if it.status == "receiving" else it.status or "-",
        )
        for it in found.hospitals
    ]
    lines = [
        f"Service: {found.address}, {'running' if found.running else 'stopped'}, "
        f"certified until {found.certificate_expires:%Y-%m-%d}",
        f"Published: {short(found.published or 'nothing')}",
        table(("Hospital", "Link", "Last news", "Has model", "Receipt"), rows)
        if rows
        else "No hospital is enrolled. Add one with `source-site hospitals enrol`.",
        *(f"Problem: {fault}" for fault in found.faults),
    ]
    if any(it.status == "finished" for it in found.hospitals):
        lines.append('"finished" means that adapting is over. Only the hospital knows how it went.')
    if found.stranger_seen:
        lines.append(f"A node that is not enrolled was refused {spell_time(found.stranger_seen)}.")
    say(found.model_dump_json(indent=2) if as_json else "\n".join(lines))
    raise typer.Exit(1 if found.faults else 0)
