"""Check the fit, adapt, and fall back where adapting is unsafe. No label comes near this."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from shared.bundle.local import Outcome
from shared.compute.inference import Reading, read
from shared.compute.loop import Diverged
from shared.compute.rows import Rows
from shared.networks.network import Network
from target_site.adaptation.objective import Objective, Unlabelled
from target_site.adaptation.routed import above_first_capsules
from target_site.fit import Mix, SiteCheck, check_site
from target_site.model import Model
from target_site.recipes import TargetRecipe

FEWEST_TO_ADAPT = 50
MOST_TO_LEARN_FROM = 10_000

_MOST_CHANGED = 0.4


@dataclass(frozen=True)
class Adapted:
    outcome: Outcome
    network: Network
    temperature: float
    check: SiteCheck
    by_source: Reading
    log_probabilities: Tensor
    losses: list[float]


def adapt_network(
    model: Model,
    rows: Rows,
    recipe: TargetRecipe,
    mix: Mix,
    seed: int,
    checkpoint: Path | None = None,
) -> Adapted:
    source, hardware = model.source, model.hardware
    by_source = read(source, rows.each(), hardware)
    check = check_site(model, rows.cases, rows.digests, by_source, mix)

    def unchanged(outcome: Outcome) -> Adapted:
        log_p = model.source_log_probabilities(by_source)
        return Adapted(outcome, source, model.source_temperature, check, by_source, log_p, [])

    indices = np.arange(len(rows))
    if recipe.guarded:
        usable = check.usable.numpy() & np.array([not concern for concern in rows.concerns])
        indices = np.sort(
            np.random.default_rng(seed).permutation(indices[usable])[:MOST_TO_LEARN_FROM]
        )
    if len(indices) < (FEWEST_TO_ADAPT if recipe.guarded else 2):
        misfit = len(rows) >= FEWEST_TO_ADAPT and all(it.objection for it in check.scanners)
        return unchanged("unfit" if misfit else "too few scans")

    shared = {} if rows.hold_pixels else {id(source.backbone): source.backbone}
    network = copy.deepcopy(source, shared)
    temperature = model.source_temperature if recipe.guarded else 1
    cases = Unlabelled(rows, indices, check.scale, by_source.of(torch.from_numpy(indices)))
    trained = network
    if network.spec.neck == "capsules" and recipe.labeller == "neighbours" and not rows.hold_pixels:
        trained, cases = above_first_capsules(network, cases, hardware)
    try:
        losses = Objective(trained, cases, recipe, temperature, hardware, seed).run(checkpoint)
    except Diverged:
        if not recipe.guarded:
            raise
        return unchanged("collapsed")
    log_p = (read(network, rows.each(), hardware).scores / temperature).log_softmax(dim=1)
    if recipe.guarded and has_collapsed(by_source.scores[indices], log_p[indices]):
        return unchanged("collapsed")
    return Adapted("adapted", network, temperature, check, by_source, log_p, losses)


def has_collapsed(before: Tensor, after: Tensor) -> bool:
    """Whether a class has all but vanished, or more has changed than a scanner could explain."""
    classes, was, now = before.shape[1], before.argmax(dim=1), after.argmax(dim=1)
    had, has = was.bincount(minlength=classes), now.bincount(minlength=classes)
    vanished = (had >= 10) & (4 * has < had)
    return bool(vanished.any() or torch.mean((was != now).float()) > _MOST_CHANGED)
