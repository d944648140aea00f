"""A small head fitted to local labels, with an honest estimate of how well it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shared.bundle.local import LabelEstimate
from shared.compute.likeness import nearest, principal_axes
from shared.errors import Refusal
from shared.imaging.cases import Case
from shared.metrics.arrays import numbered
from shared.metrics.folds import patient_folds
from shared.metrics.intervals import balanced_mean
from target_site.adaptation.method import MOST_TO_LEARN_FROM, Adapted
from target_site.adaptation.pseudo_labels import spread
from target_site.fit import by_scanner

FEWEST_LABELS = 10

_FEWEST_PATIENTS = 5
_FEWEST_OF_A_CLASS = 2
_USEFUL = 0.7
_FOLDS = 10
_RIDGE = 0.3
_SHARPNESS = 6
_LEEWAY_FOR_THE_MODEL = 0.1


@dataclass(frozen=True)
class LocalHead:
    weights: Tensor
    """For `target_site.model.corrected`."""
    estimate: LabelEstimate
    by_scanner: dict[str, LabelEstimate]
    bears_out_the_model: bool


def fit_local_head(adapted: Adapted, cases: Sequence[Case], known: Mapping[int, int]) -> LocalHead:
    """`known` gives the class of some cases. The unlabelled ones set the axes to fit along."""
    labelled, truth = [cases[index] for index in known], torch.tensor(list(known.values()))
    patients = numbered([case.patient for case in labelled])
    if len(known) < FEWEST_LABELS or len(truth.unique()) < 2 or patients.max() == 0:
        raise Refusal(
            f"{len(known)} readable cases are labelled. Using labels takes {FEWEST_LABELS}, of at "
            "least two classes and two patients. Label more, or leave out --labels."
        )
    summaries, scale = adapted.by_source.summaries, adapted.check.scale
    sample = summaries[:: -(-len(summaries) // MOST_TO_LEARN_FROM)].float()
    centre = sample.mean(dim=0)
    axes = _shared_axes((sample - centre) / scale) / scale[:, None]
    places = (summaries[list(known)].float() - centre) @ axes
    log_p = adapted.log_probabilities[list(known)]

    # Each fold repeats the whole fit, the choice of how far to trust the model included.
    predicted = torch.empty_like(truth)
    for left_out in _folds(patients, truth):
        seen = ~left_out
        trust, weights = _fit(places[seen], log_p[seen], truth[seen], patients[seen.numpy()])
        scores = trust * log_p[left_out] + _with_bias(places[left_out]) @ weights
        predicted[left_out] = scores.argmax(dim=1)
    trust, weights = _fit(places, log_p, truth, patients)
    of_summary = axes @ weights[:-1]
    bias = weights[-1] - centre @ of_summary
    head = torch.cat([trust * torch.eye(log_p.shape[1]), of_summary.T, bias[:, None]], dim=1)

    def estimate(among: Tensor) -> LabelEstimate:
        return _estimate(truth[among], predicted[among], patients[among.numpy()])

    scanners = {name: estimate(among) for name, among in by_scanner(labelled).items()}
    borne_out = bool(trust) and _balanced_accuracy(truth, log_p.argmax(dim=1)) >= _USEFUL
    return LocalHead(head.contiguous(), estimate(torch.arange(len(truth))), scanners, borne_out)


def _shared_axes(centred: Tensor) -> Tensor:
    """Principal axes, less what sets a scan apart from its look-alikes: a label speaks for all."""
    axes = principal_axes(centred)
    places = centred @ axes
    smoothed = spread(places, nearest(places))
    gram = places.T @ places + 1e-4 * len(places) * torch.eye(places.shape[1])
    mixing: Tensor = torch.linalg.solve(gram, places.T @ smoothed)
    return axes @ mixing / (places @ mixing).var(dim=0).sum().sqrt().clamp(min=1e-6)


def _fit(
    places: Tensor, log_p: Tensor, truth: Tensor, patients: np.ndarray
) -> tuple[float, Tensor]:
    """Keep the model's word, unless the labels alone clearly do better than it."""
    alone = torch.empty_like(truth)
    for left_out in _folds(patients, truth):
        weights = _ridge(places[~left_out], truth[~left_out], log_p.shape[1])
        alone[left_out] = (_with_bias(places[left_out]) @ weights).argmax(dim=1)
    of_model = _balanced_accuracy(truth, log_p.argmax(dim=1))
    trusted = of_model >= max(_USEFUL, _balanced_accuracy(truth, alone) - _LEEWAY_FOR_THE_MODEL)
    weights = _ridge(places, truth, log_p.shape[1])
    # Labels alone would never predict a class that they lack.
    if trusted or truth.bincount(minlength=log_p.shape[1]).min() < _FEWEST_OF_A_CLASS:
        # A class without labels is no less likely for that.
        present = truth.bincount(minlength=log_p.shape[1]) > 0
        centred = weights - weights[:, present].mean(dim=1, keepdim=True)
        return 1.0, centred * present * len(truth) / (len(truth) + 100)
    return 0.0, weights


def _ridge(places: Tensor, truth: Tensor, classes: int) -> Tensor:
    """Each class counts alike."""
    inputs, counts = _with_bias(places), truth.bincount(minlength=classes)
    weighted = inputs * (len(truth) / (counts > 0).sum() / counts[truth])[:, None]
    gram = weighted.T @ inputs + _RIDGE * torch.eye(inputs.shape[1])
    fitted: Tensor = torch.linalg.solve(
        gram, weighted.T @ functional.one_hot(truth, classes).float()
    )
    return _SHARPNESS * fitted


def _with_bias(places: Tensor) -> Tensor:
    return functional.pad(places, (0, 1), value=1)


def _folds(patients: np.ndarray, truth: Tensor) -> list[Tensor]:
    folds = torch.from_numpy(patient_folds(patients, truth.numpy(), _FOLDS, 0))
    return [folds == fold for fold in folds.unique()]


def _balanced_accuracy(truth: Tensor, predicted: Tensor) -> float:
    return float(np.mean([(predicted[truth == it] == it).float().mean() for it in truth.unique()]))


def _estimate(truth: Tensor, predicted: Tensor, patients: np.ndarray) -> LabelEstimate:
    right = (truth == predicted).double().numpy()
    value, (low, high) = balanced_mean(right, numbered(truth.numpy()), numbered(patients))
    counts = truth.unique(return_counts=True)[1]
    enough = (
        len(truth) >= FEWEST_LABELS
        and len(set(patients)) >= _FEWEST_PATIENTS
        and int((counts >= _FEWEST_OF_A_CLASS).sum()) >= 2
    )
    return LabelEstimate(
        cases=len(truth),
        patients=len(set(patients)),
        balanced_accuracy=round(value, 3),
        low=round(low, 3),
        high=round(high, 3),
        supports_use=enough and value >= _USEFUL and low > 1 / len(counts),
    )
