"""Training without a formal guarantee: fit, cross-validate, blur, and describe the result."""

from pathlib import Path

import numpy as np

from shared.bundle.card import ModelCard
from shared.bundle.fit import FEWEST_POOLED_PATIENTS
from shared.bundle.manifest import Manifest
from shared.networks.network import Arrays, Network
from source_site.shortcuts import check_shortcuts
from source_site.training.blurring import Blur
from source_site.training.fitting import Examples, Indices, fit, standardise
from source_site.training.linear_map import set_map
from source_site.training.outcome import Outcome
from source_site.training.validation import can_cross_validate, fit_reference, split, validate


def train_ordinarily(
    network: Network,
    examples: Examples,
    manifest: Manifest,
    seed: int,
    start: Arrays | None,
    checkpoint: Path,
) -> Outcome:
    parts = split(examples, seed)
    # Where patients are too few to spare any, no bearable noise would hide one.
    blurs = examples.recipe.blur and can_cross_validate(examples) and len(parts.held_out)
    blur = Blur(examples, parts, seed) if blurs and examples.recipe.neck == "standardised" else None
    # The neck's mean and scale are exported, so they too must pool ten patients.
    may_pool = len(set(examples.patients[parts.members])) >= FEWEST_POOLED_PATIENTS

    def started(members: Indices) -> Network:
        fresh = network.with_new_top(seed)
        if start:
            fresh.take(start, "neck")
        elif may_pool:
            standardise(fresh, examples, members)
            if blur:
                blur.standardisation(fresh)
        return fresh

    network = started(parts.members)
    untrained = {name: it.detach().clone() for name, it in network.neck.named_parameters("neck")}
    losses = fit(
        network,
        examples,
        parts.members,
        seed,
        validation=parts.for_choosing_epoch,
        checkpoint=checkpoint,
    )

    without_fold: dict[int, Network] = {}
    folds = np.unique(parts.folds).tolist()
    for fold in folds if can_cross_validate(examples) and len(folds) > 1 else []:
        # They teach the exported model, which must owe nothing to held-out patients.
        among = parts.members if blur else np.arange(len(parts.folds))
        members = among[parts.folds[among] != fold]
        without_fold[fold] = started(members)
        fit(without_fold[fold], examples, members, seed, task="Cross-validating")
    if blur:
        weights = blur.weights(network, without_fold)
        # What the head does not read of a trained neck would remember patients too.
        for name, tensor in untrained.items():
            network.get_parameter(name).data.copy_(tensor)
        set_map(network, weights)

    validation = validate(network, examples, parts, without_fold)
    reference, aggregate = fit_reference(network, examples, parts, validation) or (None, None)
    if blur and reference and aggregate:
        reference, aggregate = blur.aggregates(reference, aggregate)
    card = ModelCard(
        held_out=validation.results(manifest.classes),
        shortcuts=check_shortcuts(examples.rows.cases, examples.truth.numpy(), parts.folds),
    )
    found = {"calibration": validation.calibration, "fit": reference, "card": card}
    return Outcome(network, manifest.model_copy(update=found), aggregate, parts, losses, validation)
