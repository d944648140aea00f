"""The `adapt` job, from a bundle and a folder of scans to a bundle signed by this site."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shared.bundle.local import LocalFindings
from shared.bundle.manifest import Lineage, Manifest
from shared.bundle.privacy import Privacy
from shared.bundle.signed import Bundle
from shared.bundle.store import write_output
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoder, digests_of
from shared.compute.forecast import TRAINED_PASS, Forecast, passes_to_train
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows, collect
from shared.compute.views import View
from shared.console.messages import listing, note
from shared.errors import Refusal, WrongUsage
from shared.imaging.cases import Case
from shared.imaging.copies import merge_copies
from shared.intake import Labels, Scans, label, take_in
from shared.keys.private import signing_key
from shared.metrics.arrays import Floats
from shared.names import RecipeName
from shared.storage.home import Home
from target_site.adaptation.few_labels import LocalHead, fit_local_head
from target_site.adaptation.method import Adapted, adapt_network
from target_site.adaptation.shortlist import write_shortlist
from target_site.checks import (
    DOUBTED,
    SeenLabels,
    doubted_scanners,
    remember_check,
    remember_labels,
)
from target_site.fit import Mix, expected_mix
from target_site.model import Model, corrected
from target_site.models import publish, receive, stored
from target_site.recipes import RECIPES, TargetRecipe


@dataclass(frozen=True)
class Adaptation:
    bundle: Bundle
    findings: LocalFindings
    cases: list[Case]
    """The readable ones, in the order of the probabilities."""
    source_log_probabilities: Floats
    log_probabilities: Floats
    losses: list[float]
    """One a step."""
    left_out: list[str]
    """Each file or label that was not used, with the reason."""


def adapt(
    model: Path,
    data: Scans = None,
    out: Path | None = Path("adapted.pt"),
    *,
    labels: Labels = None,
    expect: Mapping[str, float] | None = None,
    to_label: Path | None = None,
    how_many: int = 30,
    recipe: RecipeName | TargetRecipe = "default",
    freeze: bool | None = None,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    hu_offset: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    device: str | Hardware = "auto",
    seed: int = 0,
) -> Adaptation:
    """Check a model's fit to a folder of scans, and adapt it to them.

    Labels are read only from `labels`. The same call resumes an interrupted job.
    """
    home, hardware = Home.of("target"), Hardware.choose(device)
    chosen = RECIPES[recipe] if isinstance(recipe, str) else recipe
    schedule = chosen.schedule.overridden(epochs, steps, batch_size)
    frozen = chosen.frozen if freeze is None else freeze
    chosen = chosen.model_copy(update={"schedule": schedule, "frozen": frozen})
    _refuse_to_overwrite(out, to_label)
    source = Model(_source_bundle(home, model), hardware)
    manifest = source.manifest
    signing_key(home)

    intake = take_in(home, data, modality=manifest.preprocessing.modality, hu_offset=hu_offset)
    mix = expected_mix(expect or intake.settings.expected_mix, manifest.classes)
    cases, known, problems = intake.cases, {}, []
    if labels:
        sheet = label(intake, labels, columns=columns, mapping=mapping, classes=manifest.classes)
        cases, known, problems = sheet.cases, sheet.labels, sheet.problems
    digests = digests_of(cases)
    cases = merge_copies(cases, digests)
    job = [source.bundle.identity, digests, chosen.model_dump(), mix, seed, str(hardware)]
    job_id = hashlib.sha256(json.dumps(job).encode()).hexdigest()[:12]
    checkpoint = home.folder("checkpoints") / f"{job_id}.safetensors"
    note(f"Adapting model {source.bundle.short_identity} to {len(cases):,} cases, on {hardware}.")

    with home.locked(f"adapt-{job_id}"), open_cache(home, intake.settings.cache_gigabytes) as cache:
        backbone = source.network.backbone if frozen else None
        encoder = Encoder(backbone, manifest.preprocessing, hardware, cache)
        rotated = set(sorted(digests)[: chosen.rotated_cases] if frozen and chosen.rotation else [])
        both: list[View] = ["plain", "rotated"]
        results = encoder.encode(
            cases,
            digests,
            lambda it: both if it in rotated else both[:1],
            forecast=_forecast(source, cases, chosen),
        )
        with collect(cases, results, home.folder("cache")) as rows:
            failures = [f"{case}: {reason}" for case, reason in rows.failures.items()]
            if not rows:
                raise Refusal(f"No scan could be read:\n{listing(failures)}\nExport them again.")
            adapted = adapt_network(source, rows, chosen, mix, seed, checkpoint)

    truth = {
        i: manifest.classes.index(known[c.id]) for i, c in enumerate(rows.cases) if c.id in known
    }
    head = fit_local_head(adapted, rows.cases, truth) if labels else None
    log_p = adapted.log_probabilities
    if head:
        log_p = corrected(log_p, adapted.by_source.summaries, head.weights)
    changed = int((log_p.argmax(dim=1) != adapted.by_source.scores.argmax(dim=1)).sum())
    doubted = _doubted(doubted_scanners(home, source.bundle.identity), adapted, head)
    findings = _findings(source, adapted, head, chosen, mix, changed, doubted)
    bundle = publish(
        home, _manifest(source.bundle, findings), _tensors(source, adapted, head), None
    )
    remember_check(home, source.bundle.identity, bundle.identity, doubted)
    _remember_labels(home, bundle, rows, list(truth))
    if out is not None:
        write_output(home, Path(out), bundle.content)
    for path in checkpoint.parent.glob(f"{job_id}.*"):
        path.unlink(missing_ok=True)
    if to_label:
        write_shortlist(Path(to_label), adapted, log_p, rows.cases, known, how_many)
    before = source.source_log_probabilities(adapted.by_source).double().numpy()
    after = log_p.double().numpy()
    return Adaptation(
        bundle, findings, rows.cases, before, after, adapted.losses, failures + problems
    )


def _forecast(source: Model, cases: list[Case], recipe: TargetRecipe) -> Forecast:
    turned = TRAINED_PASS + recipe.rotation_warm_up if recipe.rotation else 0
    each_case = TRAINED_PASS + turned + (recipe.labeller == "centroids")
    passes = None if recipe.frozen else passes_to_train(cases, recipe.schedule, each_case)
    return Forecast(source.manifest.network.backbone, source.hardware, passes)


def _refuse_to_overwrite(out: Path | None, to_label: Path | None) -> None:
    if out and Path(out).is_dir():
        raise WrongUsage(f"--out {out} is a folder. Name a file, such as adapted.pt.")
    if to_label and Path(to_label).exists():
        raise WrongUsage(f"{to_label} exists, and may hold labels. Give --to-label another name.")


def _source_bundle(home: Home, path: Path) -> Bundle:
    """An adapted model is adapted afresh from its source, so that errors never pile up."""
    bundle = receive(home, Path(path))
    if (local := bundle.manifest.local) and (local.labels or local.confidence):
        note(
            "What that model learnt from local labels is not carried over. "
            "Give --labels, or run `target-site calibrate` afterwards, to have it again."
        )
    return stored(home, bundle.manifest.lineage.parent) if bundle.manifest.lineage else bundle


def _doubted(before: set[str], adapted: Adapted, head: LocalHead | None) -> set[str]:
    if head is None:
        return before
    if not head.bears_out_the_model:
        return before | {scanner.name for scanner in adapted.check.scanners}
    stopped = {name for name, it in head.by_scanner.items() if it.rules_out_use}
    return (before | stopped) - {name for name, it in head.by_scanner.items() if it.supports_use}


def _findings(
    source: Model,
    adapted: Adapted,
    head: LocalHead | None,
    recipe: TargetRecipe,
    mix: Mix,
    changed: int,
    doubted: set[str],
) -> LocalFindings:
    estimates = head.by_scanner if head else {}
    scanners = [
        it.model_copy(update={"objection": it.objection or DOUBTED}) if it.name in doubted else it
        for it in adapted.check.scanners
    ]
    return LocalFindings(
        outcome=adapted.outcome,
        recipe=recipe.name,
        cases=len(adapted.log_probabilities),
        changed=changed,
        temperature=adapted.temperature,
        source_temperature=source.source_temperature,
        backbone_changed=adapted.network.backbone is not source.network.backbone,
        expected_mix=mix,
        scanners=tuple(it.model_copy(update={"labels": estimates.get(it.name)}) for it in scanners),
        labels=head.estimate if head else None,
    )


def _manifest(parent: Bundle, findings: LocalFindings) -> Manifest:
    lineage = Lineage(parent=parent.identity, root_signer=parent.signer)
    not_inherited = {"calibration": None, "privacy": Privacy(), "sequence": 0, "earlier_keys": ()}
    return parent.manifest.model_copy(
        update={"lineage": lineage, "local": findings} | not_inherited
    )


def _tensors(
    source: Model, adapted: Adapted, head: LocalHead | None
) -> dict[str, NDArray[np.float32]]:
    same_backbone = adapted.network.backbone is source.network.backbone
    replaced = ("neck.",) if same_backbone else ("neck.", "backbone.")
    tensors = dict(source.bundle.tensors)
    for name, tensor in adapted.network.tensors().items():
        if name.startswith(replaced):
            tensors[f"source.{name}"], tensors[name] = tensors[name], tensor
    tensors["local.centres"] = adapted.check.centres.numpy()
    tensors["local.scale"] = adapted.check.scale.numpy()
    if head:
        tensors["local.head"] = head.weights.numpy()
    return tensors


def _remember_labels(home: Home, bundle: Bundle, rows: Rows, labelled: list[int]) -> None:
    if labelled:
        digests = tuple(rows.digests[index] for index in labelled)
        patients = tuple(sorted({rows.cases[index].patient for index in labelled}))
        remember_labels(home, bundle.identity, SeenLabels(digests=digests, patients=patients))
