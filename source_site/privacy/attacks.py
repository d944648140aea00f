"""Membership inference on a run's own model: its training patients against its held-out ones.

The loss attack (Yeom et al. 2018) calls a patient a member if the model is sure of their label.
The reference attack first takes out how sure any such model would be. It is given much: every
patient's scans and labels, the recipe and the augmented views, though not who was held out.
"""

import tempfile
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch

from shared.bundle.privacy import Attack, Leakage
from shared.compute.encoding import Encoded
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows
from shared.console.messages import note
from shared.imaging.cases import Case
from shared.metrics.arrays import Floats, Integers
from shared.metrics.folds import patient_folds
from shared.networks.network import Network
from shared.networks.tiny import Tiny
from shared.networks.tops import StandardisedNeck
from source_site.privacy.roc import attack_rates, low_false_positive_rate
from source_site.runs import Evidence, Run
from source_site.training.fitting import Examples, Indices, fit, views_of
from source_site.training.margins import margins_of, patient_means

_REFERENCE_PAIRS = 2


def attack(run: Run, earlier: Run | None) -> Leakage:
    """`earlier` is the run that it started from."""
    evidence = run.evidence()
    cases = [run.record.cases[index] for index in evidence["cases"]]
    patients, truth = [case.patient for case in cases], np.array([case.label for case in cases])
    member = patient_means(evidence["member"], patients) > 0
    false_positive_rate = low_false_positive_rate(int((~member).sum()))

    def judged(name: Literal["loss", "reference models"], scores: Floats) -> Attack:
        each = patient_means(scores, patients)
        auc, found = attack_rates(each[member], each[~member], false_positive_rate)
        return Attack(
            name=name, auc=auc, false_positive_rate=false_positive_rate, true_positive_rate=found
        )

    attacks = [judged("loss", -np.logaddexp(0, -evidence["margins"][0]))]
    if "plain" in evidence:
        note(f"Training {2 * _REFERENCE_PAIRS} reference models for the membership test.")
        expected = _reference_margins(run, earlier, evidence, patients, truth)
        found = evidence["margins"].mean(axis=0)
        attacks.append(judged("reference models", surprise(found, expected, truth)))
    return Leakage(members=int(member.sum()), held_out=int((~member).sum()), attacks=tuple(attacks))


def surprise(found: Floats, expected: Floats, truth: Integers) -> Floats:
    """What is left of each margin once the references' margin has explained all that it can.

    A line is fitted for each class, since the references saw fewer patients and are less sure.
    """
    left = np.empty(len(found))
    for label in np.unique(truth):
        own = truth == label
        known = np.column_stack([expected[own], np.ones(own.sum())])
        left[own] = found[own] - known @ np.linalg.lstsq(known, found[own])[0]
    return left


def _reference_margins(
    run: Run, earlier: Run | None, evidence: Evidence, patients: list[str], truth: Integers
) -> Floats:
    """Each pair of references splits the patients in two, so each patient is in half of them."""
    recipe, everyone = run.record.recipe, np.arange(len(truth))
    with tempfile.TemporaryFile(dir=run.folder) as file:
        rows = Rows(file)
        for index, patient in enumerate(patients):
            views = {it: torch.tensor(evidence[it][index : index + 1]) for it in views_of(recipe)}
            rows.add(Case(str(index), patient, ()), Encoded("", views, (), ""))
        # Always the processor, so that a test that is repeated gives the same figures.
        examples = Examples(rows, torch.from_numpy(truth), recipe, Hardware.choose("cpu"))
        train = _imitation(run, earlier, examples)
        scored = []
        for pair in range(_REFERENCE_PAIRS):
            halves = patient_folds(patients, truth, 2, seed=pair + run.record.seed + 1)
            for half in (0, 1):
                scored.append(margins_of(train(everyone[halves == half]), examples, everyone))
    return np.asarray(np.mean(scored, axis=0))


def _imitation(run: Run, earlier: Run | None, examples: Examples) -> Callable[[Indices], Network]:
    """Train as the run did, but without its noise, which would only hamper an attacker."""
    manifest, seed = run.manifest, run.record.seed
    # The rows are the backbone's output already, so any backbone will do.
    network = Network(manifest.network, len(manifest.classes), seed, Tiny())
    if guarantee := manifest.privacy.guarantee:
        from source_site.training.private.method import imitate_private_top

        network.take(run.tensors(), "neck")
        return lambda members: imitate_private_top(network, examples, members, guarantee)
    start, tensors = earlier.tensors() if earlier else None, run.tensors()

    def train(members: Indices) -> Network:
        reference = network.with_new_top(seed)
        if start:
            reference.take(start, "neck")
        elif isinstance(neck := reference.neck, StandardisedNeck):
            neck.mean, neck.scale = (
                torch.tensor(tensors[f"neck.{it}"]) for it in ("mean", "scale")
            )
        fit(reference, examples, members, seed, task="Training a reference model")
        return reference

    return train
