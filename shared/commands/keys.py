"""`keys`: a site's own signing key."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console.frame import new_app
from shared.console.messages import say, table
from shared.console.options import Json
from shared.storage.home import Home, Role

if TYPE_CHECKING:
    from shared.keys.keyring import Key

_KEY = typer.Argument(metavar="KEY", help="The start of a fingerprint, or a .pub file.")
WhichKey = Annotated[str, _KEY]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Goes into the site's log.")]


def example(line: str) -> str:
    return f"\b\nExample:\n  {line}"


def print_keys(home: Home, keys: Iterable["Key"], as_json: bool) -> None:
    from shared.keys.private import is_protected

    rows = [
        {
            "fingerprint": key.fingerprint,
            "state": "revoked" if key.revoked else key.use,
            "added": key.added,
            "name": key.name,
            "passphrase": is_protected(home, key),
            "revoked": key.revoked and key.revoked.model_dump(),
        }
        for key in keys
    ]
    if as_json:
        say(json.dumps(rows, indent=2))
        return
    cells = [
        (
            row["fingerprint"],
            f"{row['state']}{', passphrase' if row['passphrase'] else ''}",
            str(row["added"])[:10],
            row["name"],
        )
        for row in rows
    ]
    say(table(("Fingerprint", "State", "Added", "Name"), cells) if cells else "No keys yet.")


def commands(role: Role) -> typer.Typer:
    keys, prefix = (
        new_app("List, protect, rotate and revoke this site's keys."),
        f"{role}-site keys",
    )

    @keys.command("list", epilog=example(f"{prefix} list"))
    def list_keys(as_json: Json = False) -> None:
        """List the keys that this site knows. Its signing key is made on first use."""
        from shared.keys.keyring import known_keys

        home = Home.of(role)
        print_keys(home, known_keys(home).values(), as_json)

    @keys.command(epilog=example(f"{prefix} export --out {role}.pub"))
    def export(
        key: Annotated[str | None, _KEY] = None,
        out: Annotated[Path, typer.Option(metavar="FILE")] = Path(f"{role}.pub"),
    ) -> None:
        """Write a public key, by default that of the signing key."""
        from shared.bundle.store import export_key

        say(f"Wrote {out}. Fingerprint: {export_key(Home.of(role), out, key).fingerprint}")

    @keys.command(epilog=example(f"{prefix} protect"))
    def protect(
        remove: Annotated[bool, typer.Option("--remove", help="Remove the passphrase.")] = False,
    ) -> None:
        """Set or change the signing key's passphrase.

        Type it twice, or pipe it in.
        """
        from shared.keys import passphrases, private

        home = Home.of(role)
        key = private.protect(home, None if remove else passphrases.read_new())
        if remove:
            say(f"The key {key.fingerprint} has no passphrase now.")
        else:
            say(f"The key {key.fingerprint} is protected.")
            say(f"Commands that sign ask for the passphrase, or read {passphrases.variable(home)}.")

    @keys.command(epilog=example(f"{prefix} rotate"))
    def rotate() -> None:
        """Sign with a new key from now on. What the old key signed stays valid."""
        from shared.keys import private

        say(f"The signing key is now {private.rotate(Home.of(role)).fingerprint}.")
        if role == "source":
            say("Export again, and give each target this fingerprint by another channel.")

    @keys.command(epilog=example(f'{prefix} revoke 3f2a91c0 --reason "laptop stolen"'))
    def revoke(key: WhichKey, reason: Reason = "not stated") -> None:
        """Stop using a key, and refuse at this site all that it signed."""
        from shared.keys import keyring

        revoked = keyring.revoke(Home.of(role), key, reason)
        say(keyring.describe_revoked(revoked))
        if role == "source":
            say("Targets do not learn of this by themselves. Ask each to run:")
            say(f"  target-site trust revoke {revoked.fingerprint}")

    app = new_app()
    app.add_typer(keys, name="keys")
    return app
