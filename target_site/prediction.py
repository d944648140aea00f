"""The `predict` job: one answer a case, as a sheet and, on request, as DICOM."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shared.compute.hardware import Hardware
from shared.errors import WrongUsage
from shared.imaging.cases import Case
from shared.sheets.writing import write_sheet
from target_site.answers import Answer, answer, confidence_of, open_model, scans_for
from target_site.delivery import Delivery, check_delivery, deliver
from target_site.model import Model

__all__ = ["Answer", "Predictions", "answer", "predict", "write_predictions"]


@dataclass(frozen=True)
class Predictions:
    model: Model
    answers: list[Answer]
    delivery: Delivery | None = None


def predict(
    model: Path | None = None,
    data: Path | Sequence[Case] | None = None,
    out: Path | None = Path("predictions.csv"),
    *,
    dicom: Path | None = None,
    send: bool = False,
    url: str | None = None,
    hu_offset: int | None = None,
    device: str | Hardware = "auto",
) -> Predictions:
    """Predict a folder's cases, or the cases given, by default with the site's approved model.

    `dicom` is a folder for DICOM results, and `send` stores them in the PACS.
    """
    if url and not send:
        raise WrongUsage("--url names the PACS to send results to. Add --send.")
    home, loaded = open_model(model, device)
    _, cases = scans_for(home, loaded, data, hu_offset)
    if dicom or send:
        check_delivery(home, cases, send, url)
    answers = answer(home, loaded, cases)
    if out is not None:
        write_predictions(Path(out), Predictions(loaded, answers))
    delivery = deliver(home, loaded, answers, dicom, send, url) if dicom or send else None
    return Predictions(loaded, answers, delivery)


def write_predictions(path: Path, predictions: Predictions) -> None:
    classes, confidence = predictions.model.manifest.classes, confidence_of(predictions.model)
    columns = [
        *("case", "status", "prediction"),
        *(f"p_{name}" for name in classes),
        *("reason", "model", "calibrated_here"),
        *(["possible_classes"] if confidence and confidence.sets else []),
        *("accession", "patient_id", "study_date", "series", "telling_slices"),
    ]

    def row(it: Answer) -> dict[str, object]:
        details = it.case.details
        return {
            "case": it.case.id,
            "status": it.status,
            "prediction": it.prediction,
            **{f"p_{name}": round(value, 6) for name, value in it.probabilities.items()},
            "reason": it.reason,
            "model": predictions.model.bundle.short_identity,
            "calibrated_here": "yes" if confidence else "no",
            "possible_classes": "; ".join(it.possible),
            "accession": details.accession,
            "patient_id": details.patient_id,
            "study_date": details.study_date,
            "series": details.series,
            "telling_slices": "; ".join(it.telling_names),
        }

    write_sheet(path, columns, map(row, predictions.answers))
