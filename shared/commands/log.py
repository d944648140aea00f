"""`log`: show and verify a site's log."""

import json
from typing import Annotated

import typer

from shared.commands.keys import example
from shared.console.frame import new_app
from shared.console.messages import listing, say
from shared.console.options import Json
from shared.console.quoting import one_line
from shared.errors import Refusal
from shared.storage.home import Home, Role

_MOST_ITEMS_SHOWN = 3


def commands(role: Role) -> typer.Typer:
    app = new_app()

    @app.command(epilog=example(f"{role}-site log --last 20"))
    def log(
        last: Annotated[
            int | None, typer.Option(min=0, metavar="N", help="Show only the last N entries.")
        ] = None,
        find: Annotated[
            str,
            typer.Option(metavar="TEXT", help="Show only entries with this case, model or key."),
        ] = "",
        noted: Annotated[
            str | None,
            typer.Option(
                metavar="HASH", help="A last hash noted earlier, which must still be there."
            ),
        ] = None,
        as_json: Json = False,
    ) -> None:
        """Show what this site did, and verify the log's hash chain. Exits 1 if it is broken."""
        from shared.storage import ledger

        home = Home.of(role)
        review = ledger.review(home, last=last, find=find, noted=noted)
        verdict = review.verdict
        if as_json:
            found = {"intact": not verdict.problems, "problems": verdict.problems}
            shown = [entry.model_dump() for entry in review.entries]
            say(json.dumps({**found, "last_hash": verdict.last, "entries": shown}, indent=2))
        else:
            for entry in review.entries:
                facts = (f"{name}={_brief(value)}" for name, value in entry.facts.items())
                say(f"{entry.number:>4}  {entry.time}  {entry.event:<9}  {'  '.join(facts)}")
        if verdict.problems:
            raise Refusal(
                f"{ledger.log_file(home)} was changed after it was written:\n"
                f"{listing(verdict.problems)}\nKeep it as evidence, and compare it with a backup."
            )
        if not as_json:
            say(f"The chain is intact. Entries: {verdict.entries:,}. Last hash: {verdict.last}")

    return app


def _brief(value: object) -> str:
    from shared.bundle.signed import short

    if isinstance(value, list) and len(value) > _MOST_ITEMS_SHOWN:
        return f"({len(value):,}; see --json)"
    if isinstance(value, str) and len(value) == 64 and value.isalnum():
        return short(value)
    return one_line(json.dumps(value, ensure_ascii=False))
