"""What the target's reports have in common."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from shared.report.heatmaps import small_picture
from shared.report.page import MOST_PICTURES, CaseList, CaseRow, Picture, Section, Table
from shared.report.sections import model_facts
from target_site.answers import Answer, calibration_note, confidence_of
from target_site.explanation.pictures import HeatMaps, heat_maps
from target_site.model import Model

_PANEL_SIZE = 224


def facts(model: Model) -> dict[str, str]:
    manifest, confidence = model.manifest, confidence_of(model)
    found = {"Identity": model.bundle.short_identity, "Calibration": calibration_note(model)}
    if confidence and (point := confidence.operating_point):
        found["Operating point"] = (
            f"{manifest.classes[point.class_index]} from a probability of {point.threshold:.3g}, "
            f"for {100 * point.sensitivity:g}% sensitivity"
        )
    if confidence and confidence.sets:
        found["Prediction sets"] = f"{100 * confidence.sets.coverage:g}% coverage of each class"
    return found | model_facts(manifest)


def fit_section(model: Model) -> list[Section]:
    if model.manifest.local is None:
        return []
    scanners = model.manifest.local.scanners
    rows: list[list[str | int]] = [
        [
            it.name or "Not stated",
            it.cases,
            it.objection or "seems to fit",
            f"{it.labels.balanced_accuracy:.0%} ({it.labels.low:.0%} to {it.labels.high:.0%})"
            if it.labels
            else "no labels",
            "given" if it.cleared else "marked review",
        ]
        for it in scanners
    ]
    header = ["Scanner", "Cases", "Without labels", "Balanced accuracy", "Answers"]
    text = "As found on adapting. Without labels, a misfit can go unseen, and accuracy is unknown."
    table = Table(header, rows, patients=[it.cases for it in scanners])
    return [Section("The fit check", [text], [table])]


def review_section(answers: Sequence[Answer]) -> list[Section]:
    patients = defaultdict(list)
    for it in answers:
        if it.status == "review":
            patients[it.reason].append(it.case.patient)
    reasons = sorted(patients, key=lambda reason: -len(patients[reason]))
    table = Table(
        ["Cases", "Reason"],
        [[len(patients[reason]), reason] for reason in reasons],
        patients=[len(set(patients[reason])) for reason in reasons],
    )
    return [Section("Why cases need review", tables=[table])] if reasons else []


def case_list(
    model: Model,
    answers: Sequence[Answer],
    extra: Mapping[str, Sequence[str]],
    flagged: Sequence[bool],
    note: str,
) -> CaseList:
    """Flagged cases come first, then the most suspect. The first readable ones get heat maps."""
    classes, normal = model.manifest.classes, model.manifest.network.normal_class
    details = [it.case.details for it in answers]
    optional = {
        "Accession": [it.accession for it in details],
        "Patient": [it.patient_id for it in details],
        "Date": [str(it.study_date or "") for it in details],
    }
    leading: dict[str, Sequence[str]] = {
        "Case": [it.case.id for it in answers],
        **{name: cells for name, cells in optional.items() if any(cells)},
        "Status": [it.status for it in answers],
        **extra,
    }

    def urgency(row: int) -> tuple[bool, float]:
        own = answers[row].probabilities
        return not flagged[row], 0 if normal is None else own.get(classes[normal], -1)

    order = sorted(range(len(answers)), key=urgency)
    drawn = [row for row in order if answers[row].status != "failed"][:MOST_PICTURES]
    pictures = {
        row: _picture(maps)
        for row, maps in zip(drawn, heat_maps(model, [answers[row] for row in drawn]), strict=True)
        if isinstance(maps, HeatMaps)
    }
    rows = [
        CaseRow(
            [
                *(cells[row] for cells in leading.values()),
                *map(answers[row].probabilities.get, classes),
                answers[row].reason,
            ],
            flagged[row],
            pictures.get(row),
        )
        for row in order
    ]
    return CaseList([*leading, *(f"p {name}" for name in classes), "Reason"], rows, note)


def _picture(maps: HeatMaps) -> Picture:
    where = [maps.answer.case.details.accession, *maps.answer.telling_names[:1]]
    caption = ". ".join(filter(None, [", ".join(filter(None, where)), maps.caption]))
    return small_picture(maps.panel(0, _PANEL_SIZE), caption)
