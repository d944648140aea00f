"""The `train` job, from a folder of scans to a finished run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from shared.bundle.card import ModelCard
from shared.bundle.fit import FEWEST_POOLED_PATIENTS
from shared.bundle.manifest import Manifest, Preprocessing
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.compute.rows import collect
from shared.console.messages import note
from shared.errors import WrongUsage
from shared.imaging.cases import Case
from shared.intake import label, take_in
from shared.names import BackboneName, Modality, RecipeName
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Arrays, Network
from shared.networks.pretrained import published_weights
from shared.storage.home import Home
from source_site.recipes import SourceRecipe, source_recipe
from source_site.runs import Run, RunCase, begin_run, finish_run, finished_run
from source_site.shortcuts import check_shortcuts
from source_site.training.classes import class_names, normal_class
from source_site.training.fitting import Examples, Indices, fit, standardise, views_of
from source_site.training.patients import merge_copies
from source_site.training.validation import Validation, fit_reference, split, validate


@dataclass(frozen=True)
class Training:
    run: Run
    losses: list[float]
    """One a step."""
    validation: Validation
    left_out: list[str]
    """Each file or label that was not used, with the reason."""


def train(
    data: Path | None = None,
    labels: Path | None = None,
    modality: Modality | None = None,
    *,
    recipe: RecipeName | SourceRecipe = "default",
    backbone: BackboneName | None = None,
    weights: Path | None = None,
    from_run: str | None = None,
    freeze: bool | None = None,
    normal: str | None = None,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    hu_offset: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    device: str | Hardware = "auto",
    seed: int = 0,
) -> Training:
    """Train g and h on a folder of labelled scans. The same call resumes an interrupted run."""
    home, hardware = Home.of("source"), Hardware.choose(device)
    earlier = finished_run(home, from_run) if from_run else None
    chosen = _recipe(recipe, backbone, earlier, weights, freeze)
    schedule = chosen.schedule.overridden(epochs, steps, batch_size)
    chosen = chosen.model_copy(update={"schedule": schedule})

    intake = take_in(home, data, modality=modality, hu_offset=hu_offset)
    labelling = label(intake, labels, columns=columns, mapping=mapping)
    cases = [case for case in labelling.cases if case.id in labelling.labels]
    class_names(labelling.labels.values())
    preprocessing = Preprocessing(modality=_modality(cases), size=chosen.image_size)
    start = earlier.tensors() if earlier else published_weights(chosen.backbone, weights)
    spec = NetworkSpec(backbone=chosen.backbone, neck=chosen.neck)
    trunk = Network(spec, 2, seed).to(hardware.device)
    if start:
        trunk.take(start, "backbone")

    digests = digests_of(cases)
    cases = merge_copies(cases, digests)
    examples_key = [
        (d, c.patient, labelling.labels[c.id]) for c, d in zip(cases, digests, strict=True)
    ]
    job = [examples_key, chosen.model_dump(), preprocessing.modality, seed, from_run, normal]
    run_id = hashlib.sha256(json.dumps([*job, str(hardware)]).encode()).hexdigest()[:12]
    note(f"Run {run_id}: {chosen.backbone} on {len(cases):,} cases, on {hardware}.")

    with home.locked(f"run-{run_id}"), open_cache(home, intake.settings.cache_gigabytes) as cache:
        folder = begin_run(home, run_id)
        encoder = Encoder(trunk.backbone if chosen.frozen else None, preprocessing, hardware, cache)
        results = encoder.encode(cases, digests, lambda _: views_of(chosen))
        with collect(cases, results, home.folder("cache")) as rows:
            names = [labelling.labels[case.id] for case in rows.cases]
            classes = class_names(names)
            spec = spec.model_copy(update={"normal_class": normal_class(classes, normal)})
            truth = torch.tensor([classes.index(name) for name in names])
            manifest = Manifest(
                network=spec, classes=classes, preprocessing=preprocessing, recipe=chosen.name
            )
            network = Network(spec, len(classes), seed, trunk.backbone).to(hardware.device)
            examples = Examples(rows, truth, chosen, hardware)
            run, losses, validation = _train(network, examples, manifest, folder, seed, earlier)
    failures = [f"{case}: {reason}" for case, reason in rows.failures.items()]
    return Training(run, losses, validation, [*failures, *labelling.problems])


def _train(
    network: Network,
    examples: Examples,
    manifest: Manifest,
    folder: Path,
    seed: int,
    earlier: Run | None,
) -> tuple[Run, list[float], Validation]:
    start: Arrays | None = earlier.tensors() if earlier else None

    def started(members: Indices) -> Network:
        fresh = network.with_new_top(seed)
        if start:
            fresh.take(start, "neck")
        elif may_pool:
            standardise(fresh, examples, members)
        return fresh

    def refit(members: Indices) -> Network:
        fresh = started(members)
        fit(fresh, examples, members, seed, task="Cross-validating")
        return fresh

    parts = split(examples, seed)
    # The neck's mean and scale are exported, so they too must pool ten patients.
    may_pool = len(set(examples.patients[parts.members])) >= FEWEST_POOLED_PATIENTS
    network, checkpoint = started(parts.members), folder / "checkpoint.safetensors"
    losses = fit(
        network,
        examples,
        parts.members,
        seed,
        validation=parts.for_choosing_epoch,
        checkpoint=checkpoint,
    )
    validation = validate(network, examples, parts, refit)
    tensors, reference = network.tensors(), None
    if found := fit_reference(network, examples, parts, validation):
        reference, spread = found
        tensors |= {"aggregate.mean": spread.mean.numpy(), "aggregate.scale": spread.scale.numpy()}
    rows = examples.rows
    card = ModelCard(
        held_out=validation.results(manifest.classes),
        shortcuts=check_shortcuts(rows.cases, examples.truth.numpy(), parts.folds),
    )
    held_out = np.isin(np.arange(len(rows)), parts.held_out)
    run = finish_run(
        folder,
        tensors,
        manifest=manifest.model_copy(
            update={"calibration": validation.calibration, "fit": reference, "card": card}
        ),
        recipe=examples.recipe,
        seed=seed,
        started_from=earlier.id if earlier else None,
        cases=[
            RunCase(id=case.id, patient=case.patient, digest=digest, label=truth, held_out=spared)
            for case, digest, truth, spared in zip(
                rows.cases, rows.digests, examples.truth.tolist(), held_out.tolist(), strict=True
            )
        ],
    )
    checkpoint.unlink(missing_ok=True)
    return run, losses, validation


def _recipe(
    recipe: RecipeName | SourceRecipe,
    backbone: BackboneName | None,
    earlier: Run | None,
    weights: Path | None,
    freeze: bool | None,
) -> SourceRecipe:
    if earlier:
        inherited = earlier.manifest.network.backbone
        if weights or backbone not in (None, inherited):
            raise WrongUsage(
                f"Run {earlier.id} brings its own {inherited}. Leave out --backbone and --weights."
            )
        backbone = inherited
    chosen = source_recipe(recipe, backbone) if isinstance(recipe, str) else recipe
    if earlier:
        if earlier.manifest.network.neck != chosen.neck:
            raise WrongUsage(
                f"Run {earlier.id} goes on only with --recipe {earlier.manifest.recipe}."
            )
        freeze = True if freeze is None else freeze
    return chosen if freeze is None else chosen.model_copy(update={"frozen": freeze})


def _modality(cases: Sequence[Case]) -> Modality:
    stated = {case.modality for case in cases if case.modality}
    if len(stated) > 1:
        raise WrongUsage("The folder holds CT and X-ray. Choose one with --modality ct or xray.")
    if not stated:
        raise WrongUsage(
            "Plain images do not say what they are. Add --modality ct or --modality xray."
        )
    return stated.pop()
