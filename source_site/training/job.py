"""The `train` job, from a folder of scans to a finished run."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from shared.bundle.manifest import Manifest, Preprocessing
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoder, digests_of
from shared.compute.forecast import TRAINED_PASS, Forecast, passes_to_train
from shared.compute.hardware import Hardware
from shared.compute.rows import collect
from shared.console.messages import note
from shared.imaging.copies import conflicting_copies, merge_copies
from shared.intake import Labels, Scans, label, take_in
from shared.names import BackboneName, Modality, RecipeName
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.networks.pretrained import published_weights
from shared.storage.home import Home
from source_site.privacy.spending import enter
from source_site.recipes import SourceRecipe
from source_site.runs import Run, begin_run, lineage
from source_site.training.choices import choose_recipe, one_modality
from source_site.training.classes import class_names, normal_class
from source_site.training.fitting import Examples, views_of
from source_site.training.ordinary import train_ordinarily
from source_site.training.outcome import keep_run
from source_site.training.private.request import private_request, refuse_telling_classes
from source_site.training.validation import Validation


@dataclass(frozen=True)
class Training:
    run: Run
    losses: list[float]
    """One a step."""
    validation: Validation
    left_out: list[str]
    """Each file or label that was not used, with the reason."""


def train(
    data: Scans = None,
    labels: Labels = None,
    modality: Modality | None = None,
    *,
    recipe: RecipeName | SourceRecipe = "default",
    backbone: BackboneName | None = None,
    weights: Path | None = None,
    from_run: str | None = None,
    freeze: bool | None = None,
    normal: str | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    hu_offset: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    device: str | Hardware = "auto",
    seed: int = 0,
) -> Training:
    """Train g and h on a folder of labelled scans. The same call resumes an interrupted run.

    With `epsilon` the run is differentially private. It is then always a new one, with new noise.
    """
    home, hardware = Home.of("source"), Hardware.choose(device)
    ancestors = lineage(home, from_run)
    earlier = ancestors[0] if ancestors else None
    chosen = choose_recipe(recipe, backbone, earlier, weights, freeze)
    schedule = chosen.schedule.overridden(epochs, steps, batch_size)
    chosen = chosen.model_copy(update={"schedule": schedule})
    request = private_request(
        epsilon, delta, chosen, earlier, epochs=epochs, steps=steps, batch_size=batch_size
    )

    intake = take_in(home, data, modality=modality, hu_offset=hu_offset)
    labelling = label(intake, labels, columns=columns, mapping=mapping)
    cases = [case for case in labelling.cases if case.id in labelling.labels]
    class_names(labelling.labels.values())
    preprocessing = Preprocessing(modality=one_modality(cases), size=chosen.image_size)
    start = earlier.tensors() if earlier else published_weights(chosen.backbone, weights)
    spec = NetworkSpec(backbone=chosen.backbone, neck=chosen.neck)
    trunk = Network(spec, 2, seed).to(hardware.device)
    if start:
        trunk.take(start, "backbone")

    digests = digests_of(cases)
    conflicts = conflicting_copies(cases, digests, labelling.labels)
    digests = [it for case, it in zip(cases, digests, strict=True) if case.id not in conflicts]
    cases = merge_copies([case for case in cases if case.id not in conflicts], digests)
    examples_key = [
        (d, c.patient, labelling.labels[c.id]) for c, d in zip(cases, digests, strict=True)
    ]
    job = [examples_key, chosen.model_dump(), preprocessing.modality, seed, from_run, normal]
    run_id = hashlib.sha256(json.dumps([*job, str(hardware)]).encode()).hexdigest()[:12]
    if request:
        run_id = secrets.token_hex(6)
    note(f"Run {run_id}: {chosen.backbone} on {len(cases):,} cases, on {hardware}.")

    with home.locked(f"run-{run_id}"), open_cache(home, intake.settings.cache_gigabytes) as cache:
        folder = begin_run(home, run_id)
        encoder = Encoder(trunk.backbone if chosen.frozen else None, preprocessing, hardware, cache)
        passes = None if chosen.frozen else passes_to_train(cases, schedule, TRAINED_PASS)
        forecast = Forecast(chosen.backbone, hardware, passes)
        results = encoder.encode(cases, digests, lambda _: views_of(chosen), forecast=forecast)
        with collect(cases, results, home.folder("cache")) as rows:
            names = [labelling.labels[case.id] for case in rows.cases]
            classes = class_names(names)
            studies = any(len(slices) > 1 for slices in rows.each())
            spec = spec.model_copy(update={"normal_class": normal_class(classes, normal, studies)})
            truth = torch.tensor([classes.index(name) for name in names])
            manifest = Manifest(
                network=spec, classes=classes, preprocessing=preprocessing, recipe=chosen.name
            )
            network = Network(spec, len(classes), seed, trunk.backbone).to(hardware.device)
            examples = Examples(rows, truth, chosen, hardware, _learnt_from(ancestors))
            checkpoint, top = folder / "checkpoint.safetensors", start if earlier else None
            if request:
                # Opacus takes seconds to import.
                from source_site.training.private.method import train_privately

                refuse_telling_classes(zip(examples.patients, names, strict=True))
                outcome = train_privately(network, examples, manifest, request, earlier)
            else:
                outcome = train_ordinarily(network, examples, manifest, seed, top, checkpoint)
            run = keep_run(folder, outcome, examples, seed, ancestors)
            if request:
                enter(home, [run, *ancestors], exported=False)
            checkpoint.unlink(missing_ok=True)
    failures = [f"{case}: {reason}" for case, reason in rows.failures.items()]
    failures += [f"{case}: an identical scan has another label" for case in sorted(conflicts)]
    return Training(run, outcome.losses, outcome.validation, [*failures, *labelling.problems])


def _learnt_from(runs: list[Run]) -> frozenset[str]:
    return frozenset(case.digest for run in runs for case in run.record.cases if not case.held_out)
