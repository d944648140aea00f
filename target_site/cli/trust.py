"""`target-site trust`: the keys whose bundles this site accepts."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from shared.commands.keys import Reason, WhichKey, example, print_keys
from shared.console.frame import new_app
from shared.console.messages import note, say
from shared.console.options import Json
from shared.errors import Refusal
from shared.storage.home import Home

trust = new_app("Pin, list and revoke the keys of source sites.")
app = new_app()
app.add_typer(trust, name="trust")


@trust.command(epilog=example('target-site trust add bundle.pub --name "Hospital A"'))
def add(
    key: Annotated[Path, typer.Argument(metavar="FILE", help="The source's public key.")],
    fingerprint: Annotated[
        str | None,
        typer.Option(metavar="HEX", help="As the source gave it. Without it, you are asked."),
    ] = None,
    name: Annotated[str, typer.Option(metavar="TEXT", help="Whose key it is.")] = "",
    reinstate: Annotated[
        bool, typer.Option("--reinstate", help="Undo this key's revocation. This is logged.")
    ] = False,
) -> None:
    """Pin a source's key, once its fingerprint matches the one that the source gave you.

    Get the fingerprint by another channel than the key came by, such as the telephone.
    """
    from shared.keys.keyring import pin

    checked = _confirmed(key) if fingerprint is None else fingerprint
    pinned = pin(Home.of("target"), key, checked, name=name, reinstate=reinstate)
    say(f"Pinned {pinned.fingerprint}.")


@trust.command("list", epilog=example("target-site trust list"))
def list_pinned(as_json: Json = False) -> None:
    """List the pinned keys, and those that were revoked."""
    from shared.keys.keyring import known_keys

    home = Home.of("target")
    print_keys(home, (key for key in known_keys(home).values() if not key.own), as_json)


@trust.command(epilog=example('target-site trust revoke 3f2a91c0 --reason "key stolen"'))
def revoke(key: WhichKey, reason: Reason = "not stated") -> None:
    """Refuse a key's bundles from now on, and all models adapted from them."""
    from shared.keys import keyring

    say(keyring.describe_revoked(keyring.revoke(Home.of("target"), key, reason)))
    say("`target-site models list` shows the models that this stops.")


def _confirmed(key: Path) -> str:
    from shared.keys.public import PublicKey

    fingerprint = PublicKey.read(key).fingerprint
    note(f"{key} has the fingerprint\n  {fingerprint}")
    note("Did the source site give you exactly this one, by another channel? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refusal(
            "Nothing was pinned. Get the fingerprint from the source site, "
            "then answer y or give it with --fingerprint HEX."
        )
    return fingerprint
