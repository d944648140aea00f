"""The `predict` job: one answer a case."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from torch import Tensor

from shared.compute.cache import open_cache
from shared.compute.encoding import Encoded, Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.compute.inference import Reading, read
from shared.imaging.cases import Case, Failure
from shared.intake import take_in
from shared.metrics.arrays import Floats
from shared.networks.network import Network
from shared.sheets.writing import write_sheet
from shared.storage import ledger
from shared.storage.home import Home
from shared.storage.settings import load_settings
from target_site.model import Model
from target_site.models import load_model
from target_site.review import review_reasons


@dataclass(frozen=True)
class Answer:
    case: Case
    status: Literal["ok", "review", "failed"]
    reason: str = ""
    digest: str = ""
    log_probabilities: Floats | None = None
    source_log_probabilities: Floats | None = None
    """What the model said before it was adapted."""
    telling: tuple[int, ...] = ()
    """The positions, among the case's images, of those that decided it."""
    telling_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Predictions:
    model: Model
    answers: list[Answer]


@dataclass
class _Pass:
    """One network's pass over some cases, less the unreadable ones."""

    encoded: dict[int, Encoded] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)


def predict(
    model: Path | None = None,
    data: Path | None = None,
    out: Path | None = Path("predictions.csv"),
    *,
    hu_offset: int | None = None,
    device: str | Hardware = "auto",
) -> Predictions:
    """Predict each case of a folder, by default with the site's approved model."""
    home = Home.of("target")
    loaded = Model(load_model(home, model), Hardware.choose(device))
    modality = loaded.manifest.preprocessing.modality
    intake = take_in(home, data, modality=modality, hu_offset=hu_offset)
    predictions = Predictions(loaded, answer(home, loaded, intake.cases))
    if out is not None:
        write_predictions(out, predictions)
    return predictions


def answer(home: Home, model: Model, cases: Sequence[Case]) -> list[Answer]:
    digests = digests_of(cases)
    seen, reading = _pass(home, model, model.network, cases, digests)
    by_source = reading
    if model.source is not model.network:
        again, by_source = _pass(home, model, model.source, cases, digests)
        if again.failures.keys() != seen.failures.keys():
            return answer(home, model, cases)
    readable = [cases[index] for index in seen.encoded]
    reasons = review_reasons(home, model, readable, by_source)
    log_p = model.log_probabilities(reading.scores, by_source.summaries).double().numpy()
    source_log_p = model.source_log_probabilities(by_source).double().numpy()

    answers = {i: Answer(cases[i], "failed", reason) for i, reason in seen.failures.items()}
    for row, (index, encoded) in enumerate(seen.encoded.items()):
        if not np.isfinite(log_p[row]).all():
            answers[index] = Answer(cases[index], "failed", "the model gave no number for it")
            continue
        reason = "; ".join(filter(None, [encoded.concern, reasons[row]]))
        answers[index] = Answer(
            cases[index],
            "review" if reason else "ok",
            reason,
            encoded.digest,
            log_p[row],
            source_log_p[row],
            tuple(reading.telling[row]),
            tuple(encoded.slice_names[position] for position in reading.telling[row]),
        )
    ledger.record(home, "scored", model=model.bundle.identity, cases=[it.id for it in readable])
    return [answers[index] for index in range(len(cases))]


def write_predictions(path: Path, predictions: Predictions) -> None:
    classes = predictions.model.manifest.classes
    columns = [
        "case",
        "status",
        "prediction",
        *(f"p_{name}" for name in classes),
        "reason",
        "model",
    ]
    columns += ["accession", "patient_id", "study_date", "series", "telling_slices"]

    def row(it: Answer) -> list[object]:
        log_p, details = it.log_probabilities, it.case.details
        return [
            it.case.id,
            it.status,
            classes[log_p.argmax()] if it.status == "ok" and log_p is not None else None,
            *([None] * len(classes) if log_p is None else np.exp(log_p).round(6).tolist()),
            it.reason,
            predictions.model.bundle.short_identity,
            details.accession,
            details.patient_id,
            details.study_date,
            details.series,
            "; ".join(it.telling_names),
        ]

    write_sheet(path, columns, map(row, predictions.answers))


def _pass(
    home: Home, model: Model, network: Network, cases: Sequence[Case], digests: Sequence[str]
) -> tuple[_Pass, Reading]:
    seen = _Pass()

    def readable(results: Iterator[Encoded | Failure]) -> Iterator[Tensor]:
        for index, result in enumerate(results):
            if isinstance(result, Failure):
                seen.failures[index] = result.reason
            else:
                seen.encoded[index] = result
                yield result.views.pop("plain")

    with open_cache(home, load_settings(home).cache_gigabytes) as cache:
        encoder = Encoder(network.backbone, model.manifest.preprocessing, model.hardware, cache)
        return seen, read(network, readable(encoder.encode(cases, digests)), model.hardware)
