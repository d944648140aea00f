"""Many small adaptations through the Python functions that the commands call."""

import numpy as np
import torch

from benchmarks.method.draws import MIXES, draw
from benchmarks.method.tasks import MISFITS, NINE
from benchmarks.method.workbench import Workbench, accuracies
from benchmarks.sites import SIX_TASKS
from shared.compute.likeness import embed
from source_site import recipes as at_source
from target_site import recipes as at_target
from target_site.adaptation.few_labels import fit_local_head
from target_site.adaptation.method import adapt_network
from target_site.adaptation.shortlist import shortlist
from target_site.model import corrected

DRAWS = 20
LABELS = 30

_PUBLISHED = {"labeller": "centroids", "own_mix": False, "evenness": 0.0, "guarded": False}
_TERMS = ("entropy", "diversity", "pseudo_label", "rotation")
VARIANTS: dict[str, tuple[dict, dict]] = {
    "The default": ({}, {}),
    "No entropy term": ({}, {"entropy": 0.0}),
    "No diversity term": ({}, {"diversity": 0.0}),
    "No pseudo-label term": ({}, {"pseudo_label": 0.0}),
    "No rotation term": ({}, {"rotation": 0.0}),
    "Cross-entropy in place of focal loss": ({"gamma": 0.0}, {}),
    "Pseudo-labels from centroids": ({}, {"labeller": "centroids"}),
    "Diversity towards equal classes": ({}, {"own_mix": False}),
    "Cases drawn as they come": ({}, {"evenness": 0.0}),
    "No other-scanner view at the source": ({"other_scanner": False}, {}),
    "No defence against membership inference": ({"blur": 0.0}, {}),
    "SHOT's loss weights and labels": (
        {},
        _PUBLISHED | {term: getattr(at_target.SHOT, term) for term in _TERMS},
    ),
    "ResNet-50 in place of DINOv2-S": ({"backbone": "resnet50"}, {}),
}


def ablate(bench: Workbench, variant: str, seed: int) -> dict:
    source_changes, target_changes = VARIANTS[variant]
    recipe, found = at_target.DEFAULT.model_copy(update=target_changes), {}
    for task in SIX_TASKS if "backbone" in source_changes else NINE:
        model = bench.model(task.source, seed, at_source.DEFAULT.model_copy(update=source_changes))
        site = bench.site(task.target, model)
        adapted = adapt_network(model, site.rows(), recipe, (), seed)
        found[str(task)] = {
            "before": accuracies(site.truth, model.source_log_probabilities(adapted.by_source)),
            "after": accuracies(site.truth, adapted.log_probabilities),
        }
    return found


def try_mix(bench: Workbench, mix: str, seeds: int) -> list[dict]:
    """The draws go round the seven X-ray tasks and the seeds."""
    found = []
    for number in range(DRAWS):
        task, seed = NINE[number % 7], number % seeds
        model = bench.model(task.source, seed, at_source.DEFAULT)
        site = bench.site(task.target, model)
        chosen = draw(mix, site.truth, np.random.default_rng([MIXES.index(mix), number]))
        stated = (0.02, 0.96, 0.02) if mix == "96% normal" else ()
        adapted = adapt_network(model, site.rows(chosen), at_target.DEFAULT, stated, seed)
        truth = site.truth[chosen]
        found.append(
            {
                "before": accuracies(truth, model.source_log_probabilities(adapted.by_source)),
                "after": accuracies(truth, adapted.log_probabilities),
                "outcome": adapted.outcome,
                "unfit": bool(adapted.check.scanners[0].objection),
            }
        )
    return found


def spend_labels(bench: Workbench, seed: int) -> dict:
    """Each fold of patients is scored with the labels of a shortlist drawn from the others."""
    found = {}
    for task in MISFITS:
        model = bench.model(task.source, seed, at_source.DEFAULT)
        site = bench.site(task.target, model)
        adapted = adapt_network(model, site.rows(), at_target.DEFAULT, (), seed)
        summaries, log_p = adapted.by_source.summaries, adapted.log_probabilities
        patients = np.unique([case.patient for case in site.cases], return_inverse=True)[1]
        folds = np.random.default_rng(seed).permutation(patients.max() + 1)[patients] % 6
        scored, estimates = torch.empty_like(log_p), []
        for fold in np.unique(folds):
            pool = np.flatnonzero(folds != fold)
            places = embed(summaries[pool], adapted.check.scale)
            picks = pool[shortlist(places, log_p[pool].argmax(dim=1), [], LABELS)]
            head = fit_local_head(adapted, site.cases, {int(i): int(site.truth[i]) for i in picks})
            scored[folds == fold] = corrected(log_p, summaries, head.weights)[folds == fold]
            estimates.append(
                [100 * head.estimate.balanced_accuracy, 100 * head.estimate.supports_use]
            )
        estimate, lifted = np.mean(estimates, axis=0).tolist()
        found[str(task)] = {
            "after": accuracies(site.truth, scored),
            "estimate": estimate,
            "lifted": lifted,
        }
    return found
