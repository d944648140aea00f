"""Calibration and prediction sets on the X-ray sites, and heat maps on the phantoms."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.papers.product import move_in
from benchmarks.sites import DEFAULT_SITES, Task, modality_of, unlabelled_copy
from shared.demo.phantoms import write_site
from shared.imaging.loading import load_cases
from shared.keys.keyring import pin
from shared.metrics.arrays import numbered
from shared.metrics.decisions import Wishes, decide, fit_confidence
from shared.metrics.scores import brier, calibration_error
from shared.storage.home import Home
from source_site.export import export
from source_site.training import train
from target_site.adaptation import adapt
from target_site.evaluation import evaluate
from target_site.explanation.pictures import heat_maps
from target_site.prediction import predict

HERE = Path(__file__).parent
LABELS, DRAWS, SPLITS, RATE = 100, 50, 200, 0.9


def released(work, cache, data, **options):
    """Train and export in a source's folder of its own, and move to a target that trusts it."""
    move_in("source", work / "source", cache)
    train(data, **options)
    sent = export(out=work / "bundle.pt")
    move_in("target", work / "target", cache)
    pin(Home.of("target"), sent.key_path, sent.bundle.signer)
    return sent.path


def adapted_answers(task, sites, work, cache):
    """The target's labelled cases, as answered by a model that was adapted without the labels."""
    work = work / task.source.replace("/", "-")
    bundle = released(work, cache, sites / task.source, modality=modality_of(task.source))
    adapt(bundle, unlabelled_copy(sites / task.target, work / "scans"), work / "adapted.pt")
    return evaluate(work / "adapted.pt", sites / task.target).cases


def draws(cases, labels, count, wishes):
    """Fit on random patients who have about `labels` cases. Yield the rest, and their decisions."""
    random, owner = np.random.default_rng(0), numbered(cases.patients)
    for _ in range(count):
        order = random.permutation(owner.max() + 1)
        known = np.isin(owner, order[np.bincount(owner)[order].cumsum() <= labels])
        fitted = fit_confidence(
            cases.log_probabilities[known], cases.truth[known], owner[known], wishes
        )
        yield ~known, decide(cases.log_probabilities[~known], fitted)


def calibration(cases):
    source = np.exp([it.source_log_probabilities for it in cases.answers])
    figures = {}
    for rest, decided in draws(cases, LABELS, DRAWS, Wishes()):
        truth = cases.truth[rest]
        for name, own in [
            ("unadapted", source[rest]),
            ("adapted", cases.probabilities[rest]),
            (f"adapted, {LABELS} labels", decided.probabilities),
        ]:
            right = own.argmax(axis=1) == truth
            figures.setdefault(name, []).append(
                {
                    "ECE": calibration_error(truth, own),
                    "ECE, 15 bins": calibration_error(truth, own, 15),
                    "Brier": brier(truth, own),
                    "accuracy": right.mean(),
                    "balanced": np.mean([right[truth == it].mean() for it in np.unique(truth)]),
                }
            )
    return {name: means(rows) for name, rows in figures.items()}


def prediction_sets(cases):
    def measured(rest, decided):
        truth, sizes = cases.truth[rest], decided.sets.sum(axis=1)
        covered = {
            name: decided.sets[truth == at, at].mean() for at, name in enumerate(cases.classes)
        }
        return covered | {"classes in a set": sizes.mean(), "review": (sizes > 1).mean()}

    half = len(cases.truth) // 2
    return {
        f"{labels} labels": means(
            [measured(*draw) for draw in draws(cases, labels, SPLITS, Wishes(coverage=RATE))]
        )
        for labels in (half, half // 2)
    }


def operating_point(cases):
    def measured(rest, decided):
        ill, called = cases.truth[rest] == covid, decided.predicted == covid
        return {"sensitivity": called[ill].mean(), "specificity": 1 - called[~ill].mean()}

    covid, half = cases.classes.index("covid"), len(cases.truth) // 2
    found = draws(cases, half, SPLITS, Wishes(sensitivity=(covid, RATE)))
    return {f"covid, {half} labels": means([measured(*draw) for draw in found])}


def pointing(backbone, studies, work, cache):
    """Train on one scanner, then adapt to other patients of each scanner and explain them."""
    write_site(work / "training", scanner="a", studies=studies, seed=101)
    bundle = released(work / backbone, cache, work / "training", backbone=backbone)
    rows = {}
    for scanner in "ab":
        phantoms = write_site(work / scanner, scanner=scanner, studies=studies, seed=102)
        adapt(bundle, work / scanner, work / "adapted.pt")
        found = predict(work / "adapted.pt", work / scanner, None)
        ill = {it.uid: it for it in phantoms if it.label == "covid"}
        answers = [it for it in found.answers if it.case.id in ill and it.chosen == "covid"]
        masks = telling_masks(found.model, answers, ill)
        maps = full_size_maps(found.model, answers, masks)
        row = {"cases": len(answers), "peak in a lesion": share_of_hits(maps, masks)}
        row["random lung point"] = np.mean([lesion[lung].mean() for lung, lesion in masks])
        for name, parts in [
            ("top", ("neck.linear", "head")),
            ("all", ("backbone", "neck.linear", "head")),
        ]:
            others = full_size_maps(shuffled(found.model, parts), answers, masks)
            row[f"peak, {name} shuffled"] = share_of_hits(others, masks)
            row[f"correlation, {name} shuffled"] = np.mean(
                [
                    np.corrcoef(a.ravel(), b.ravel())[0, 1] if b.any() else 0
                    for a, b in zip(maps, others, strict=True)
                ]
            )
        rows[f"{backbone}, scanner {scanner}"] = means([row])
    return rows


def telling_masks(model, answers, phantoms):
    """The lungs and the lesions of each case's most telling slice."""
    loaded = load_cases([it.case for it in answers], model.manifest.preprocessing)
    return [
        [mask[pixels.slices[it.telling[0]]] for mask in phantoms[it.case.id].masks()]
        for it, pixels in zip(answers, loaded, strict=True)
    ]


def full_size_maps(model, answers, masks):
    return [
        np.asarray(Image.fromarray(it.heat[0]).resize(lung.shape, Image.Resampling.BICUBIC))
        for it, (lung, _) in zip(heat_maps(model, answers), masks, strict=True)
    ]


def share_of_hits(maps, masks):
    return np.mean([lesion.flat[it.argmax()] for it, (_, lesion) in zip(maps, masks, strict=True)])


def shuffled(model, parts):
    random = np.random.default_rng(0)
    tensors = {
        name: random.permutation(it.ravel()).reshape(it.shape) if name.startswith(parts) else it
        for name, it in model.bundle.tensors.items()
    }
    return replace(model, bundle=replace(model.bundle, tensors=tensors))


def means(rows):
    return {name: round(float(np.mean([row[name] for row in rows])), 3) for name in rows[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=Path, default=DEFAULT_SITES)
    parser.add_argument("--work", type=Path, default=HERE / "work" / "confidence")
    parser.add_argument("--cache", type=Path, help="a cache folder to share with other runs")
    parser.add_argument("--only", choices=["calibration", "sets", "heat-maps"])
    parser.add_argument("--backbones", nargs="+", default=["dinov2-small", "tiny"])
    parser.add_argument("--studies", type=int, default=30, help="phantoms in each folder")
    options = parser.parse_args()
    place = options.work, options.cache or options.work / "cache"
    tables = {}
    if options.only in (None, "calibration"):
        task = Task("xray/c", "xray/b")
        tables[f"Calibration, {task}"] = calibration(adapted_answers(task, options.sites, *place))
    if options.only in (None, "sets"):
        task = Task("xray/a", "xray/c")
        cases = adapted_answers(task, options.sites, *place)
        tables[f"{RATE:.0%} sets, {task}"] = prediction_sets(cases)
        tables[f"{RATE:.0%} sensitivity, {task}"] = operating_point(cases)
    if options.only in (None, "heat-maps"):
        rows = [pointing(backbone, options.studies, *place) for backbone in options.backbones]
        tables["Heat maps"] = {name: row for each in rows for name, row in each.items()}

    path = HERE / "results" / "confidence.json"
    earlier = json.loads(path.read_text()) if path.exists() else {}
    merged = earlier | {title: earlier.get(title, {}) | table for title, table in tables.items()}
    path.write_text(json.dumps(merged, indent=2) + "\n")
    for title, table in tables.items():
        columns = list(next(iter(table.values())))
        print(f"\n| {' | '.join([title, *columns])} |\n{'|---' * (len(columns) + 1)}|")
        for name, row in table.items():
            print(f"| {' | '.join([name, *(f'{value:g}' for value in row.values())])} |")


if __name__ == "__main__":
    main()
