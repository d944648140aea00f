"""The COVID-CAPS paper's table: COVID against the rest, with and without pre-training, and a CNN.

A third of the main site's patients and half of the pre-training site's are kept for testing.
"""

import argparse
import csv
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.papers.comparison_cnn import pretrained_cnn
from benchmarks.papers.encoded import Reader
from benchmarks.papers.product import move_in
from benchmarks.papers.results import Cell, Table, command
from benchmarks.sites import Scan, labelled_copy, modality_of, scans_of, unlabelled_copy
from shared.compute.hardware import Hardware
from shared.compute.inference import read
from shared.keys.keyring import pin
from shared.metrics.arrays import numbered
from shared.metrics.folds import patient_folds
from shared.networks.network import Network
from source_site.export import export
from source_site.training import train
from target_site.adaptation import adapt

MODELS = ("capsules", "pretrained-capsules", "pretrained-cnn")
POSITIVE = "covid"
ADAPTED_TO = ("xray/a", "xray/b", "xray/d-shifted", "xray/adult")


def divide(folder: Path, parts: int, seed: int) -> tuple[list[Scan], list[Scan]]:
    """The scans to train on, and those of one patient in `parts` to test on."""
    scans = scans_of(folder)
    folds = patient_folds([it.patient for it in scans], [it.label for it in scans], parts, seed)
    return [scans[i] for i in np.flatnonzero(folds)], [scans[i] for i in np.flatnonzero(folds == 0)]


def measure(model: str, epochs: int, options: argparse.Namespace) -> Cell:
    sites, seed, hardware = options.sites, options.seed, Hardware.choose(options.device)
    work, modality = options.work / f"{model}-{epochs}-{seed}", modality_of(options.site)
    known, tests = {}, {name: scans_of(sites / name) for name in options.elsewhere}
    for name, parts in ((options.site, 3), (options.pretraining, 2)):
        known[name], tests[name] = divide(sites / name, parts, seed)
    binary = [it._replace(label=_binary(it.label)) for it in known[options.site]]
    first = labelled_copy(sites / options.pretraining, work / "first", known[options.pretraining])
    second = labelled_copy(sites / options.site, work / "second", binary)

    with Reader(work) as reader:
        if model == "pretrained-cnn":
            network, losses = pretrained_cnn(first, second, modality, work, epochs, hardware, seed)
        else:
            move_in("source", work / "source")
            settings = {"backbone": "covid-caps", "epochs": epochs, "seed": seed}
            run = partial(train, modality=modality, device=hardware, **settings)
            earlier = run(first).run.id if model == "pretrained-capsules" else None
            training = run(second, from_run=earlier)
            network = Network.of(training.run.manifest.network, 2, training.run.tensors())
            network, losses = network.to(hardware.device), training.losses
        scored = {}
        for name, scans in tests.items():
            rows = reader.site(sites / name, modality).rows
            places = {case.id: index for index, case in enumerate(rows.cases)}
            scores = read(network, rows.each(places[it.file] for it in scans), hardware).scores
            scored[name] = _test(sites, name, scans, scores.double().numpy())
    return {
        "device": str(hardware),
        "steps": len(losses),
        "epoch_losses": [round(float(it.mean()), 5) for it in np.array_split(losses, epochs)],
        "tests": scored,
    }


def measure_adapted(epochs: int, target: str, options: argparse.Namespace) -> Cell:
    """The capsules that `measure` trained, through `export` and the default `adapt`."""
    work, scans = (
        options.work / f"capsules-{epochs}-{options.seed}",
        scans_of(options.sites / target),
    )
    if target == options.pretraining:
        scans = divide(options.sites / target, 2, options.seed)[1]
    move_in("source", work / "source")
    sent = export(out=work / "bundle.pt")
    pin(move_in("target", work / "target"), sent.key_path, sent.bundle.signer)
    blind = unlabelled_copy(options.sites / target, work / "blind", scans)
    adapted = adapt(sent.path, blind, None, device=options.device, seed=options.seed)
    shutil.rmtree(work / "target")
    by_file = {it.file: it for it in scans}
    scans = [by_file[case.id] for case in adapted.cases]
    return {
        "outcome": adapted.findings.outcome,
        "unadapted": _test(options.sites, target, scans, adapted.source_log_probabilities),
        "adapted": _test(options.sites, target, scans, adapted.log_probabilities),
    }


def _test(sites: Path, name: str, scans: list[Scan], scores: np.ndarray) -> Cell:
    return {
        "labels": _kinds(sites, name, scans),
        "patients": numbered([it.patient for it in scans]).tolist(),
        "log_odds": (scores[:, 0] - scores[:, 1]).round(5).tolist(),
    }


def _binary(label: str) -> str:
    """The positive class sorts first."""
    return POSITIVE if label == POSITIVE else f"non_{POSITIVE}"


def _kinds(sites: Path, name: str, scans: list[Scan]) -> list[str]:
    """Each label, with a pneumonia's cause where `origin.csv` shows it in the original's name."""
    origins = {}
    if (sites / "origin.csv").exists():
        with (sites / "origin.csv").open(newline="") as sheet:
            rows = [row for row in csv.DictReader(sheet) if row["site"] == name]
        origins = {row["name"]: Path(row["repo_path"]).name.lower() for row in rows}

    def kind(scan: Scan) -> str:
        origin = origins.get(Path(scan.file).name, "") if scan.label == "pneumonia" else ""
        return "bacterial" if "bacteria" in origin else "viral" if "virus" in origin else scan.label

    return [kind(scan) for scan in scans]


def main() -> None:
    parser = command(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--epochs", type=int, nargs="+", default=[100])
    parser.add_argument("--site", default="xray/c")
    parser.add_argument("--pretraining", default="xray/adult")
    parser.add_argument("--elsewhere", nargs="*", default=["xray/d-shifted"])
    parser.add_argument("--adapt-to", nargs="*", default=ADAPTED_TO, metavar="SITE")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    data = {"site": options.site, "pretraining": options.pretraining, "seed": options.seed}
    Table("covid_caps", options).fill(
        ({"model": model, "epochs": epochs} | data, partial(measure, model, epochs, options))
        for epochs in options.epochs
        for model in options.models
    )
    Table("covid_caps_adapted", options).fill(
        ({"epochs": epochs, "target": it} | data, partial(measure_adapted, epochs, it, options))
        for epochs in options.epochs
        for it in options.adapt_to
        if "capsules" in options.models
    )


if __name__ == "__main__":
    main()
