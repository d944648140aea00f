"""The `scan` command."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shared.console.frame import SOME_CASES_FAILED, new_app
from shared.console.messages import listing, note, say, table
from shared.console.options import Columns, Data, HuOffset, Json, LabelMap, Labels, ModalityName
from shared.errors import Refusal
from shared.storage.home import Role

if TYPE_CHECKING:
    from shared.survey import Survey

Previews = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Write each used image as the network would see it."),
]


def commands(role: Role) -> typer.Typer:
    app = new_app()

    @app.command("scan", epilog=f"Example: {role}-site scan --data export --previews previews")
    def scan_command(
        data: Data = None,
        labels: Labels = None,
        modality: ModalityName = None,
        hu_offset: HuOffset = None,
        column: Columns = None,
        mapping: LabelMap = None,
        as_json: Json = False,
        previews: Previews = None,
    ) -> None:
        """Show which files would be used, skipped or failed, and why.

        It also shows how the labels match the scans. It needs no model and changes no scan.
        """
        from shared.survey import scan

        survey = scan(
            role,
            data,
            labels,
            modality=modality,
            hu_offset=hu_offset,
            columns=column or (),
            mapping=mapping or (),
            previews=previews,
        )
        if as_json:
            lines = (json.dumps(asdict(entry)) for entry in survey.entries)
            print("[" + ",\n ".join(lines) + "]")
        for paragraph in _summary(survey, previews, files_listed=as_json):
            (note if as_json else say)(paragraph)
        if labels and survey.label_refusal:
            raise Refusal(survey.label_refusal)
        if survey.label_refusal:
            note(f"The folder's label sheet cannot be used. {survey.label_refusal}")
        if any(each.failure for each in survey.cases):
            raise typer.Exit(SOME_CASES_FAILED)

    return app


def _summary(survey: "Survey", previews: Path | None, *, files_listed: bool) -> Iterable[str]:
    files = Counter(entry.status for entry in survey.entries)
    usable = [each for each in survey.cases if not each.failure]
    images = sum(each.images for each in usable)
    yield (
        f"Files in {survey.folder}: {files['used']:,} used, {files['skipped']:,} skipped, "
        f"{files['failed']:,} failed"
    )
    yield (
        f"Cases: {len(usable):,} usable, {len(survey.cases) - len(usable):,} failed. "
        f"Images for the network: {images:,}"
    )
    if not files_listed:
        yield from _details(survey)
    if labelling := survey.labelling:
        classes = Counter(labelling.labels.get(each.case.id) for each in usable)
        unlabelled = classes.pop(None, 0)
        counts = [f"{classes[name]:,} {name}" for name in sorted(filter(None, classes))]
        yield f"\nLabels of usable cases: {', '.join([*counts, f'{unlabelled:,} without'])}"
        if labelling.problems:
            yield listing(labelling.problems)
    if previews and images:
        yield f"\nPreviews are in {previews}."


def _details(survey: "Survey") -> Iterable[str]:
    studies = [
        (case.details.accession or case.id, case.details.series, case.details.view, each.images)
        for each in survey.cases
        if (case := each.case).source.kind == "dicom" and not each.failure
    ]
    header = ("Accession or UID", "Series", "View", "Images")
    sections = {
        "Studies": table(header, studies).splitlines() if studies else [],
        "To be reviewed": _by_reason((each.case.id, each.concern) for each in survey.cases),
        **{
            status.capitalize(): _by_reason(
                (entry.file, entry.reason) for entry in survey.entries if entry.status == status
            )
            for status in ("skipped", "failed")
        },
    }
    for title, lines in sections.items():
        if lines:
            yield f"\n{title}:\n{listing(lines)}"
    if survey.entries:
        yield "\n--json lists every file."


def _by_reason(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """One line a reason, commonest first, naming the first thing that has it."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, reason in pairs:
        if reason:
            groups.setdefault(reason.partition(":")[0], []).append((name, reason))
    lines = []
    for (name, reason), *others in sorted(groups.values(), key=len, reverse=True):
        lines.append(f"{reason} ({name}{f' and {len(others):,} more' if others else ''})")
    return lines
