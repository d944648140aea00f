"""Every method of Tables 3 and 4, on one backbone, with one cut and one number of steps."""

import argparse
import copy
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from benchmarks.papers.baselines import BASELINES, train_jointly
from benchmarks.papers.encoded import Reader, Site
from benchmarks.papers.product import transfer
from benchmarks.papers.results import Cell, Job, Table, claim, command
from benchmarks.papers.scoring import confusion
from benchmarks.sites import Task, modality_of
from shared.compute.hardware import Hardware
from shared.compute.inference import read
from shared.metrics.folds import patient_folds
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.networks.pretrained import published_weights
from shared.storage.files import write_file
from source_site import recipes as at_source
from source_site.training.fitting import Examples, Indices, fit
from target_site import recipes as at_target
from target_site.adaptation.objective import Objective, Unlabelled

_SOURCE_LOSSES = {
    "focal": at_source.PAPER,
    "cross-entropy": at_source.PAPER.model_copy(update={"gamma": 0.0}),
    "smoothed": at_source.SHOT,
}
_SOURCE_FREE = {
    "shot": ("smoothed", at_target.SHOT),
    "cp3net": ("focal", at_target.PAPER),
    "cp3net-cross-entropy": ("cross-entropy", at_target.PAPER),
}
_FOLDS = 4


def compare(description: str | None, methods: Sequence[str], tasks: Sequence[Task]) -> None:
    parser = command(description)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--tasks", nargs="+", type=Task.parse, default=tasks, metavar="FROM:TO")
    parser.add_argument("--backbone", default="dinov2-small")
    parser.add_argument("--steps", type=int, default=300, help="of each stage; published: 20000")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--whole", action="store_true", help="train the backbone too")
    options = parser.parse_args()
    Table("adaptation", options).fill(Comparison(options).jobs())


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._device = options, Hardware.choose(options.device)
        # Above a frozen backbone a step is so small that a GPU only waits.
        self._hardware = self._device if options.whole else Hardware.choose("cpu")
        self._spec = NetworkSpec(backbone=options.backbone, neck="batchnorm")

    def jobs(self) -> Iterator[Job]:
        options = self._options
        cut = "whole" if options.whole else "frozen"
        budget = {"backbone": options.backbone, "cut": cut, "steps": options.steps}
        for seed in range(options.seeds):
            for task in options.tasks:
                for method in options.methods:
                    source = task.target if method == "target-only" else task.source
                    key = {"method": method, "source": source, "target": task.target, "seed": seed}
                    yield budget | key, partial(self._measure, method, task, seed)

    def _measure(self, method: str, task: Task, seed: int) -> Cell:
        options = self._options
        if method == "default":
            settings = {"recipe": "default", "steps": options.steps, "seed": seed}
            where = options.sites, options.work, options.backbone, self._device
            return transfer(task, *where, **settings, freeze=not options.whole)
        target = self._site(task.target)
        if method == "target-only":
            predicted = self._cross_validated(target, seed)
        else:
            if self._site(task.source).classes != target.classes:
                raise ValueError(f"The sites of {task} have different classes.")
            predicted = self._predict(self._adapted(method, task, seed), target)
        matrix = confusion(target.truth, predicted, target.classes)
        return {"device": str(self._device), "confusion": matrix}

    def _adapted(self, method: str, task: Task, seed: int) -> Network:
        """No target label comes in here."""
        source, target = self._site(task.source), self._site(task.target).rows
        steps, hardware = self._options.steps, self._hardware
        if method == "source-only":
            return self._source_model(task.source, "cross-entropy", seed)
        if method in BASELINES:
            network = self._fresh(source, seed)
            train_jointly(method, network, source.rows, source.truth, target, steps, hardware, seed)
            return network
        loss, recipe = _SOURCE_FREE[method]
        recipe = recipe.model_copy(update={"schedule": recipe.schedule.overridden(steps=steps)})
        network = self._source_model(task.source, loss, seed)
        cases = Unlabelled(target, np.arange(len(target)), torch.ones(self._spec.summary_width))
        Objective(network, cases, recipe, 1, hardware, seed).run()
        return network

    def _source_model(self, name: str, loss: str, seed: int) -> Network:
        """Trained once, for every task and method that starts from it."""
        options, site = self._options, self._site(name)
        network = self._fresh(site, seed)
        kept = network if options.whole else torch.nn.ModuleList([network.neck, network.head])
        file = f"{options.backbone}-{options.whole}-{options.steps}-{loss}-{seed}.safetensors"
        path = options.work / "source-models" / name / file
        if path.exists():
            kept.load_state_dict(safetensors.torch.load_file(path))
        else:
            self._fit(network, site, np.arange(len(site.rows)), loss, seed)
            state = {key: it.cpu().contiguous() for key, it in kept.state_dict().items()}
            write_file(path, safetensors.torch.save(state))
        return network

    def _cross_validated(self, site: Site, seed: int) -> Tensor:
        patients = [case.patient for case in site.rows.cases]
        folds = patient_folds(patients, site.truth.numpy(), _FOLDS, seed)
        predicted = torch.empty_like(site.truth)
        for fold in np.unique(folds):
            network = self._fresh(site, seed)
            self._fit(network, site, np.flatnonzero(folds != fold), "cross-entropy", seed)
            predicted[folds == fold] = self._predict(network, site, np.flatnonzero(folds == fold))
        return predicted

    def _fit(self, network: Network, site: Site, members: Indices, loss: str, seed: int) -> None:
        recipe = _SOURCE_LOSSES[loss]
        schedule = recipe.schedule.overridden(steps=self._options.steps)
        recipe = recipe.model_copy(update={"schedule": schedule})
        fit(network, Examples(site.rows, site.truth, recipe, self._hardware), members, seed)

    def _predict(self, network: Network, site: Site, indices: Indices | None = None) -> Tensor:
        return read(network, site.rows.each(indices), self._hardware).scores.argmax(dim=1)

    def _fresh(self, site: Site, seed: int) -> Network:
        backbone = self._pretrained.backbone
        backbone = copy.deepcopy(backbone) if self._options.whole else backbone
        return Network(self._spec, len(site.classes), seed, backbone).to(self._hardware.device)

    def _site(self, name: str) -> Site:
        return self._reader.site(self._options.sites / name, modality_of(name))

    @cached_property
    def _pretrained(self) -> Network:
        network, weights = Network(self._spec, 2), published_weights(self._spec.backbone, None)
        return network.take(weights, "backbone") if weights else network

    @cached_property
    def _reader(self) -> Reader:
        options = self._options
        if options.whole:
            return Reader(options.work)
        views = ("plain", "rotated")
        reader = Reader(options.work, self._pretrained.backbone, self._device, views)
        # Copies of the command each encode other sites, and do not queue for the first.
        for name in sorted({site for task in options.tasks for site in task}, reverse=True):
            with claim(options.work, f"encode {name}") as mine:
                if mine:
                    reader.site(options.sites / name, modality_of(name))
        return reader
