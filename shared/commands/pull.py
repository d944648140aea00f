"""The `pull` command."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, note, say
from shared.console.options import Data
from shared.storage.home import Role

if TYPE_CHECKING:
    from shared.pacs.pulling import Pull

_DAY_FORMATS = ["%Y-%m-%d", "%Y%m%d"]

FirstDay = Annotated[
    datetime | None,
    typer.Option("--from", formats=_DAY_FORMATS, metavar="YYYY-MM-DD", help="First study date."),
]
LastDay = Annotated[
    datetime | None,
    typer.Option("--to", formats=_DAY_FORMATS, metavar="YYYY-MM-DD", help="Last study date."),
]
OnlyModality = Annotated[
    Literal["ct", "xray"] | None,
    typer.Option(case_sensitive=False, help="Default: the site's settings, else both."),
]
Accession = Annotated[
    list[str] | None, typer.Option(metavar="NUMBER", help="An accession number. Repeatable.")
]
Accessions = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="One number a line, or a sheet with an accession column."),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="DICOMweb root. Default: the site's settings."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the studies and fetch nothing.")]


def commands(role: Role) -> typer.Typer:
    app = new_app()

    @app.command(
        "pull",
        epilog=f"Example: {role}-site pull --modality ct --from 2021-03-01 --to 2021-03-31",
    )
    def pull_command(
        data: Data = None,
        first_day: FirstDay = None,
        last_day: LastDay = None,
        modality: OnlyModality = None,
        accession: Accession = None,
        accessions: Accessions = None,
        url: Url = None,
        dry_run: DryRun = False,
    ) -> None:
        """Fetch studies from the PACS over DICOMweb.

        Running it again fetches only what is missing. Credentials come from the settings under
        [pacs], or from CP3NET_PACS_USERNAME and CP3NET_PACS_PASSWORD, or CP3NET_PACS_TOKEN.
        """
        from shared.pacs.pulling import pull

        result = pull(
            role,
            data,
            first_day=first_day.date() if first_day else None,
            last_day=last_day.date() if last_day else None,
            modality=modality,
            accessions=accession or (),
            accession_list=accessions,
            url=url,
            dry_run=dry_run,
        )
        _summarise(result, dry_run)

    return app


def _summarise(result: "Pull", dry_run: bool) -> None:
    say(f"Studies that match: {result.matched:,}")
    if result.matched and not dry_run:
        say(f"Fetched into {result.folder}: {result.fetched:,}, in {result.files:,} files")
        say(f"Already there: {result.already_here:,}")
    if result.problems:
        note(f"Not fetched:\n{listing(result.problems)}\nRun the command again to retry these.")
        some_done = result.matched if dry_run else result.fetched + result.already_here
        raise typer.Exit(SOME_CASES_FAILED if some_done else 1)
