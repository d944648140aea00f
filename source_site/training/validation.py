"""Scores on patients that the scoring model never saw, and all that is derived from them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shared.bundle.card import HeldOutResults
from shared.bundle.fit import FEWEST_POOLED_PATIENTS, Calibration, Discord, FitReference
from shared.compute.inference import read
from shared.compute.likeness import MOST_COMPARED, Spread, agreement, discord
from shared.metrics.arrays import Flags, Floats, Integers
from shared.metrics.calibration import fit_temperature
from shared.metrics.folds import patient_folds
from shared.metrics.scores import score
from shared.networks.network import Network
from source_site.training.fitting import Examples, Indices

_PARTS = 8
_FOLDS = 4
_FEWEST_PATIENTS_TO_SPARE_SOME = 80
_NOVELTY_MARGIN = 1.05
_SAMPLE_SIZES = (10, 20, 50, 150, 400)
_SAMPLES = 8
_MOST_REFERENCE_CASES = 4000


@dataclass(frozen=True)
class Split:
    members: Indices
    """What the exported model trains on."""
    held_out: Indices
    folds: Integers
    for_choosing_epoch: Indices | None


@dataclass(frozen=True)
class Validation:
    indices: Indices
    truth: Integers
    patients: list[str]
    log_probabilities: Floats
    """Calibrated, where there were enough patients to calibrate on."""
    calibration: Calibration | None
    cross_validated: bool

    def results(self, classes: tuple[str, ...]) -> HeldOutResults | None:
        if len(set(self.patients)) < FEWEST_POOLED_PATIENTS:
            return None
        scores = score(self.truth, np.exp(self.log_probabilities), classes)
        return HeldOutResults(
            patients=len(set(self.patients)),
            accuracy=round(scores.accuracy, 3),
            balanced_accuracy=round(scores.balanced_accuracy, 3),
            auc=None if scores.auc is None else round(scores.auc, 3),
        )


def can_cross_validate(examples: Examples) -> bool:
    return examples.recipe.frozen and examples.recipe.neck != "capsules"


def split(examples: Examples, seed: int) -> Split:
    """Hold out one patient in eight, unless patients are few and cross-validation is cheap."""
    truth = examples.truth.numpy()
    parts = patient_folds(examples.patients, truth, _PARTS, seed)

    def spare(part: int, among: Flags) -> Flags:
        """A class's only patients are never spared."""
        spared: Flags = among & (parts == part)
        lost = np.setdiff1d(truth[spared], truth[among & ~spared])
        spared &= ~np.isin(examples.patients, examples.patients[np.isin(truth, lost)])
        return spared

    held_out = spare(1, np.ones(len(truth), bool))
    if (
        can_cross_validate(examples)
        and len(set(examples.patients)) < _FEWEST_PATIENTS_TO_SPARE_SOME
    ):
        held_out[:] = False
    choosing = spare(2, ~held_out) & examples.recipe.keep_best
    return Split(
        members=np.flatnonzero(~held_out & ~choosing),
        held_out=np.flatnonzero(held_out),
        folds=parts % _FOLDS,
        for_choosing_epoch=np.flatnonzero(choosing) if choosing.any() else None,
    )


def validate(
    network: Network, examples: Examples, parts: Split, without_fold: Mapping[int, Network]
) -> Validation:
    """By each fold's model if there are any, and otherwise on the held-out patients."""

    def scores_of(model: Network, indices: Indices) -> Tensor:
        return read(model, examples.rows.each(indices), examples.hardware).scores

    if without_fold:
        indices = np.arange(len(examples.rows))
        scores = torch.empty(len(indices), network.classes)
        for fold, model in without_fold.items():
            left_out = parts.folds == fold
            scores[torch.from_numpy(left_out)] = scores_of(model, indices[left_out])
    else:
        indices, scores = parts.held_out, scores_of(network, parts.held_out)
    unseen = ~examples.met_before[indices]
    indices, scores = indices[unseen], scores[torch.from_numpy(unseen)]
    truth, patients = examples.truth[indices].numpy(), examples.patients[indices].tolist()
    calibration = None
    if len(set(patients)) >= FEWEST_POOLED_PATIENTS:
        temperature = fit_temperature(scores.log_softmax(dim=1).double().numpy(), truth)
        calibration = Calibration(temperature=round(temperature, 3))
        scores = scores / calibration.temperature
    log_probabilities = scores.log_softmax(dim=1).double().numpy()
    return Validation(indices, truth, patients, log_probabilities, calibration, bool(without_fold))


def fit_reference(
    network: Network, examples: Examples, parts: Split, validation: Validation
) -> tuple[FitReference, Spread] | None:
    """What a site that the model fits looks like. It needs ten patients."""
    if len(set(examples.patients[parts.members])) < FEWEST_POOLED_PATIENTS:
        return None

    def summaries(indices: Indices, views: list[str]) -> Tensor:
        each = (rows for view in views for rows in examples.rows.each(indices, view))  # type: ignore[arg-type]
        return read(network, each, examples.hardware).summaries

    random = np.random.default_rng(0)
    members = random.permutation(parts.members)[:_MOST_REFERENCE_CASES]
    seen = summaries(members, list(examples.views))
    spread = Spread.of(seen)
    folds = torch.from_numpy(parts.folds[members]).repeat(len(examples.views))
    unseen = [
        Spread.of(seen[folds != fold]).distances(seen[folds == fold], network.spec.peaks)
        for fold in folds.unique()
    ]
    limit = _NOVELTY_MARGIN * torch.cat(unseen).quantile(0.99).item()

    curve = []
    if validation.calibration:
        chosen = random.permutation(len(validation.indices))[:MOST_COMPARED]
        predicted = torch.from_numpy(validation.log_probabilities[chosen].argmax(axis=1))
        scans = summaries(validation.indices[chosen], ["plain"])
        for size in [*(size for size in _SAMPLE_SIZES if size < len(chosen)), len(chosen)]:
            draws = min(_SAMPLES, -(-len(chosen) // size))
            samples = np.array_split(np.arange(draws * size) % len(chosen), draws)
            values = [discord(scans[it], spread.scale, predicted[it]) for it in samples]
            curve.append(Discord(cases=size, value=round(float(np.mean(values)), 2)))
    halves = agreement(network, seen[: len(members)])
    reference = FitReference(
        novelty_limit=max(0.01, round(limit, 2)),
        agreement=None if halves is None else round(halves, 2),
        discord=tuple(curve),
    )
    return reference, spread
