"""A private run, from encoded cases to a model and a manifest that hold nothing unpaid for."""

import math

import numpy as np
import torch
from torch import Tensor

from shared.bundle.fit import FEWEST_POOLED_PATIENTS, Calibration, FitReference
from shared.bundle.manifest import Manifest
from shared.bundle.privacy import Guarantee, Privacy
from shared.compute.inference import read
from shared.networks.network import Network
from source_site.privacy import accounting
from source_site.privacy.noise import poisson_sample
from source_site.runs import Run
from source_site.training.fitting import Examples, Indices
from source_site.training.linear_map import map_of, set_map, set_spread, spread_of
from source_site.training.outcome import Outcome
from source_site.training.private import statistics
from source_site.training.private.curator import Curator, by_patient
from source_site.training.private.descent import descend
from source_site.training.private.request import Request
from source_site.training.private.sketches import public_spread
from source_site.training.validation import Split, Validation

_HELD_OUT_RATE = 1 / 8
_CALIBRATION = Calibration(temperature=0.5)


def train_privately(
    network: Network, examples: Examples, manifest: Manifest, request: Request, earlier: Run | None
) -> Outcome:
    steps = request.steps or math.ceil((request.epochs or 0) / accounting.SAMPLE_RATE)
    plan = accounting.plan(
        request.epsilon, request.delta, steps or accounting.STEPS, afresh=earlier is None
    )
    parts = _split(examples)
    patients = by_patient(examples, parts.members)
    curator = Curator(patients, plan)

    counts = statistics.class_counts(curator, examples.truth, network.classes)
    size, start = counts.sum().item(), None
    if earlier:
        before = network.with_new_top().take(earlier.tensors(), "neck")
        spread = spread_of(before)
        if earlier.manifest.classes == manifest.classes:
            start = map_of(before.take(earlier.tensors(), "head"))
    else:
        guess = public_spread(network, examples.hardware)
        spread = statistics.private_spread(curator, statistics.some_slices(examples), guess, size)
    weights, losses = descend(network, examples, patients, spread, counts, plan["weights"], start)
    set_spread(network, spread)
    set_map(network, weights)

    def telling(cases: Indices) -> Tensor:
        each = (rows for view in examples.views for rows in examples.rows.each(cases, view))
        return read(network, each, examples.hardware).summaries

    aggregate = statistics.resized(curator, telling, spread, size, network.spec.peaks)
    limit = statistics.novelty_limit(curator, telling, aggregate, size, network.spec.peaks)
    inherited = earlier.manifest.privacy.guarantee if earlier else None
    mechanisms = (*(inherited.mechanisms if inherited else ()), *plan.values())
    epsilon = max(request.epsilon, accounting.epsilon_of(mechanisms, request.delta))
    guarantee = Guarantee(epsilon=epsilon, delta=request.delta, mechanisms=mechanisms)
    pooled = size >= FEWEST_POOLED_PATIENTS
    stated = {
        "calibration": _CALIBRATION,
        "fit": FitReference(novelty_limit=limit) if pooled else None,
    }
    manifest = manifest.model_copy(update=stated | {"privacy": Privacy(guarantee=guarantee)})
    validation = _validate(network, examples, parts.held_out)
    return Outcome(network, manifest, aggregate if pooled else None, parts, losses, validation)


def imitate_private_top(
    network: Network, examples: Examples, members: Indices, guarantee: Guarantee
) -> Network:
    """A reference model for an attack: `network`'s own training, without the noise."""
    patients, spread = by_patient(examples, members), spread_of(network)
    shares = [statistics.class_shares(examples.truth[it], network.classes) for it in patients]
    counts = torch.stack(shares).sum(dim=0).clamp(min=1)
    noiseless = guarantee.mechanisms[-1].model_copy(update={"noise_multiplier": 0})
    reference = network.with_new_top()
    set_spread(reference, spread)
    set_map(reference, descend(network, examples, patients, spread, counts, noiseless)[0])
    return reference


def _split(examples: Examples) -> Split:
    """By a coin for each patient. A balanced split would let one patient move another."""
    names = np.unique(examples.patients)
    spared = np.isin(examples.patients, names[poisson_sample(len(names), _HELD_OUT_RATE)])
    return Split(np.flatnonzero(~spared), np.flatnonzero(spared), spared.astype(np.intp), None)


def _validate(network: Network, examples: Examples, held_out: Indices) -> Validation:
    """For the source's own eyes."""
    scores = read(network, examples.rows.each(held_out), examples.hardware).scores
    log_p = (scores / _CALIBRATION.temperature).log_softmax(dim=1).double().numpy()
    truth, patients = examples.truth[held_out].numpy(), examples.patients[held_out].tolist()
    return Validation(held_out, truth, patients, log_p, _CALIBRATION, cross_validated=False)
