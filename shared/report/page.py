"""A report's parts, and the page made of them. All text is escaped, and the page loads nothing."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Literal

from shared.console.messages import note, printable
from shared.storage.files import write_file

MOST_PICTURES = 200
FEWEST_SHARED_PATIENTS = 10

Tone = Literal["good", "caution", "bad"]


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    caption: str = ""
    shaded: bool = False
    """Colour each count by its share of its row."""
    patients: Sequence[int] = ()
    """How many each row describes, where that can be too few to share."""

    def shareable(self) -> "Table":
        if all(count >= FEWEST_SHARED_PATIENTS for count in self.patients):
            return self
        pairs = zip(self.rows, self.patients, strict=True)
        rows = [row for row, count in pairs if count >= FEWEST_SHARED_PATIENTS]
        remark = f"Rows of fewer than {FEWEST_SHARED_PATIENTS} patients are left out."
        return Table(self.header, rows, f"{self.caption} {remark}".strip())


@dataclass(frozen=True)
class Picture:
    content: bytes
    media_type: str
    caption: str

    @property
    def uri(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    charts: Sequence[Picture] = ()
    names_patients: bool = False


@dataclass(frozen=True)
class CaseRow:
    cells: Sequence[str | float | None]
    """The case's name comes first. A float is a probability."""
    flagged: bool = False
    picture: Picture | None = None


@dataclass(frozen=True)
class CaseList:
    columns: Sequence[str]
    rows: Sequence[CaseRow]
    note: str = ""


@dataclass(frozen=True)
class Report:
    """Only `cases`, and sections marked as such, may name a patient, a file or a folder."""

    title: str
    patients: int
    verdict: Verdict
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    facts: dict[str, str] = field(default_factory=dict)
    cases: Callable[[], CaseList] | None = None
    """Called only for a page that shows them."""

    @property
    def shows_patients(self) -> bool:
        return bool(self.cases) or any(section.names_patients for section in self.sections)

    def aggregates(self) -> "Report":
        """What can be shared."""
        if self.patients < FEWEST_SHARED_PATIENTS:
            reason = f"Figures of under {FEWEST_SHARED_PATIENTS} patients could describe a person."
            return Report(self.title, 0, Verdict("caution", "Too few patients to share.", [reason]))
        kept = [
            replace(section, tables=[table.shareable() for table in section.tables])
            for section in self.sections
            if not section.names_patients
        ]
        return replace(self, sections=kept, cases=None)


def write_report(report: Report, path: Path | None, shareable: Path | None = None) -> None:
    """Write the whole report to `path`, and its aggregates alone to `shareable`."""
    # In this order, a name given for both holds the page that is safe to share.
    for place, page in ((path, report), (shareable, report.aggregates())):
        if place:
            write_file(Path(place), render(page))
            note(f"Wrote {place}, which {'shows' if page.shows_patients else 'names no'} patients.")


def render(report: Report) -> str:
    import jinja2
    from markupsafe import Markup

    def visible(value: object) -> object:
        plain = isinstance(value, str) and not isinstance(value, Markup)
        return printable(str(value)) if plain else value

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shared.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["fingerprint"] = _fingerprint
    own = files("shared.report") / "templates"
    return environment.get_template("report.html").render(
        report=report,
        cases=report.cases() if report.cases else None,
        today=date.today().isoformat(),
        style=Markup((own / "report.css").read_text(encoding="utf-8")),
        script=Markup((own / "report.js").read_text(encoding="utf-8")),
    )


def _fingerprint(text: str) -> str:
    """How a content security policy names the one style sheet or script that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
