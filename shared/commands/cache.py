"""`cache`: show or clear a site's encoded scans."""

import json

import typer

from shared.commands.keys import example
from shared.console.frame import new_app
from shared.console.messages import say
from shared.console.options import Json
from shared.storage.home import Role


def commands(role: Role) -> typer.Typer:
    app, group = new_app(), new_app("Show or clear the cache of encoded scans.")
    app.add_typer(group, name="cache", epilog=example(f"{role}-site cache show"))

    @group.command(epilog=example(f"{role}-site cache show --json"))
    def show(as_json: Json = False) -> None:
        """Show where the cache is, how much it holds, and its cap."""
        from shared.compute.cache import cache_usage

        usage = cache_usage(role)
        if as_json:
            facts = {"entries": usage.entries, "bytes": usage.size, "cap_bytes": usage.capacity}
            say(json.dumps({"path": str(usage.path)} | facts, indent=2))
            return
        say(f"{usage.path} holds {usage.entries:,} encodings in {_size(usage.size)}.")
        say(f"Its cap is {_size(usage.capacity)}: cache_gigabytes in settings.toml.")

    @group.command(epilog=example(f"{role}-site cache clear"))
    def clear() -> None:
        """Empty the cache. No result changes; scans are encoded again when they are needed."""
        from shared.compute.cache import clear_cache

        say(f"Cleared the cache, which freed {_size(clear_cache(role))}.")

    return app


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
