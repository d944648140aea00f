"""A model's answer for each case: the one path behind predict, evaluate, calibrate and explain."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from shared.bundle.confidence import Confidence
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoded, Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.compute.hasty import encode_hastily
from shared.compute.inference import Reading, read
from shared.errors import WrongUsage
from shared.imaging.cases import Case, Failure
from shared.intake import take_in
from shared.metrics.arrays import Floats
from shared.metrics.decisions import Decisions, decide
from shared.networks.network import Network
from shared.sheets.classes import label_key
from shared.storage import ledger
from shared.storage.home import Home
from shared.storage.settings import load_settings
from target_site.model import Model
from target_site.models import load_model
from target_site.review import review_reasons


@dataclass(frozen=True)
class Answer:
    case: Case
    concern: str = ""
    """Why the scan failed, or needs review however sure the model is."""
    digest: str = ""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """Calibrated, if the model is. Empty for a failed case."""
    chosen: str = ""
    """The class that the probabilities lead to. It is a finding only as `prediction`."""
    possible: tuple[str, ...] = ()
    """The prediction set."""
    log_probabilities: Floats | None = None
    """Before any calibration at this site."""
    source_log_probabilities: Floats | None = None
    """What the model said before it was adapted."""
    telling: tuple[int, ...] = ()
    """The positions, among the case's images, of those that decided it."""
    telling_names: tuple[str, ...] = ()
    """Empty for a plain image."""

    @property
    def status(self) -> Literal["ok", "review", "failed"]:
        return "failed" if not self.chosen else "review" if self.reason else "ok"

    @property
    def reason(self) -> str:
        doubt = "the model cannot rule out another class" if len(self.possible) > 1 else ""
        return "; ".join(filter(None, [self.concern, doubt]))

    @property
    def prediction(self) -> str | None:
        return self.chosen if self.status == "ok" else None


@dataclass
class _Pass:
    """One network's pass over some cases, less the unreadable ones."""

    encoded: dict[int, Encoded] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    def rows_without(self, failed: Container[int]) -> Tensor:
        rows = [row for row, index in enumerate(self.encoded) if index not in failed]
        return torch.tensor(rows, dtype=torch.long)


def open_model(path: Path | None, device: str | Hardware) -> tuple[Home, Model]:
    # Under torchrun the extra processes branch off here, before any touches the site's folder.
    hardware = Hardware.choose(device)
    home = Home.of("target")
    return home, Model(load_model(home, path and Path(path)), hardware)


def scans_for(
    home: Home, model: Model, data: Path | Sequence[Case] | None, hu_offset: int | None
) -> tuple[Path | None, Sequence[Case]]:
    """The folder, unless cases were given, and the cases."""
    if not isinstance(data, str | Path | None):
        return None, data
    modality = model.manifest.preprocessing.modality
    intake = take_in(home, Path(data) if data else None, modality=modality, hu_offset=hu_offset)
    return intake.folder, intake.cases


def class_named(model: Model, name: str) -> str:
    classes = model.manifest.classes
    for own in classes:
        if label_key(own) == label_key(name):
            return own
    raise WrongUsage(f'The model has no class "{name}". Its classes are {", ".join(classes)}.')


def confidence_of(model: Model) -> Confidence | None:
    return model.manifest.local.confidence if model.manifest.local else None


def calibration_note(model: Model) -> str:
    if confidence := confidence_of(model):
        return f"Probabilities were calibrated at this site, on {confidence.patients:,} patients."
    return "Probabilities were not calibrated at this site."


def answer(home: Home, model: Model, cases: Sequence[Case], *, exact: bool = False) -> list[Answer]:
    """`exact` forgoes the faster pass in integers, as anything must that sets a threshold."""
    digests = digests_of(cases)
    seen, reading = _pass(home, model, model.network, cases, digests, exact)
    by_source = reading
    if model.source is not model.network:
        again, by_source = _pass(home, model, model.source, cases, digests, exact)
        # A file may change between the passes; a case counts only if both could read it.
        seen.failures |= again.failures
        reading = reading.of(seen.rows_without(seen.failures))
        by_source = by_source.of(again.rows_without(seen.failures))
        seen.encoded = {at: it for at, it in seen.encoded.items() if at not in seen.failures}
    readable = [cases[index] for index in seen.encoded]
    reasons = review_reasons(home, model, readable, by_source)
    log_p = model.log_probabilities(reading.scores, by_source.summaries).double().numpy()
    source_log_p = model.source_log_probabilities(by_source).double().numpy()
    decisions = decide(log_p, confidence_of(model))

    answers = {index: Answer(cases[index], reason) for index, reason in seen.failures.items()}
    for row, (index, encoded) in enumerate(seen.encoded.items()):
        if not np.isfinite(log_p[row]).all():
            answers[index] = Answer(cases[index], "the model gave no number for it")
            continue
        telling = tuple(reading.telling[row])
        named = () if cases[index].source.kind == "image" else telling
        undecided = Answer(
            cases[index],
            "; ".join(filter(None, [encoded.concern, reasons[row]])),
            encoded.digest,
            log_probabilities=log_p[row],
            source_log_probabilities=source_log_p[row],
            telling=telling,
            telling_names=tuple(encoded.slice_names[position] for position in named),
        )
        answers[index] = decided(undecided, model.manifest.classes, decisions, row)
    ledger.record(home, "scored", model=model.bundle.identity, cases=[it.id for it in readable])
    return [answers[index] for index in range(len(cases))]


def decided(answer: Answer, classes: Sequence[str], decisions: Decisions, row: int) -> Answer:
    return replace(
        answer,
        probabilities=dict(zip(classes, decisions.probabilities[row].tolist(), strict=True)),
        chosen=classes[decisions.predicted[row]],
        possible=tuple(compress(classes, decisions.sets[row])),
    )


def _pass(
    home: Home,
    model: Model,
    network: Network,
    cases: Sequence[Case],
    digests: Sequence[str],
    exact: bool,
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
        local, setting = model.manifest.local, (model.manifest.preprocessing, model.hardware, cache)
        # Haste is safe where the best score decides, but a local threshold may lie anywhere.
        if exact or (local and (local.confidence or local.labels)):
            results = Encoder(network.backbone, *setting).encode(cases, digests)
        else:
            results = encode_hastily(network, *setting, cases, digests)
        return seen, read(network, readable(results), model.hardware)
