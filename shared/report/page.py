"""A report's parts, and the page made of them. All text is escaped, and the page loads nothing."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import Literal

from shared.console.messages import printable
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
class Report:
    """Only `cases`, and sections marked as such, may name a patient, a file or a folder."""

    title: str
    patients: int
    verdict: Verdict
    tiles: Sequence[Tile] = ()
    sections: Sequence[Section] = ()
    facts: dict[str, str] = field(default_factory=dict)
    case_columns: Sequence[str] = ()
    cases: Sequence[CaseRow] = ()

    @property
    def shows_patients(self) -> bool:
        return bool(self.cases) or any(section.names_patients for section in self.sections)

    def aggregates(self) -> "Report":
        """What can be shared."""
        if self.patients < FEWEST_SHARED_PATIENTS:
            reason = f"Figures of under {FEWEST_SHARED_PATIENTS} patients could describe a person."
            return Report(self.title, 0, Verdict("caution", "Too few patients to share.", [reason]))
        kept = [section for section in self.sections if not section.names_patients]
        return replace(self, sections=kept, cases=())


def write_report(report: Report, path: Path, *, aggregates_only: bool = False) -> None:
    write_file(path, render(report.aggregates() if aggregates_only else report))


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
        today=date.today().isoformat(),
        style=Markup((own / "report.css").read_text(encoding="utf-8")),
        script=Markup((own / "report.js").read_text(encoding="utf-8")),
    )


def _fingerprint(text: str) -> str:
    """How a content security policy names the one style sheet or script that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
