"""Labelled sites, decoded and encoded by the product's own code."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.papers.results import lock
from benchmarks.sites import labels_of
from shared.bundle.manifest import Preprocessing
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoder
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows, collect
from shared.compute.views import View
from shared.intake import take_in
from shared.networks.backbone import Backbone
from shared.storage.home import Home

_CACHE_GIGABYTES = 20


@dataclass(frozen=True)
class Site:
    rows: Rows
    classes: list[str]
    truth: Tensor


class Reader(ExitStack):
    """Keeps each site that it has read. With no backbone, a site's rows are its pixels."""

    def __init__(
        self,
        work: Path,
        backbone: Backbone | None = None,
        hardware: Hardware | None = None,
        views: Sequence[View] = ("plain",),
    ) -> None:
        super().__init__()
        self._work, self._hardware, self._views = work, hardware or Hardware.choose("cpu"), views
        self._backbone = backbone and copy.deepcopy(backbone).to(self._hardware.device)
        self._sites: dict[Path, Site] = {}

    def site(self, folder: Path, modality: str) -> Site:
        if folder not in self._sites:
            self._sites[folder] = self._read(folder, modality)
        return self._sites[folder]

    def _read(self, folder: Path, modality: str) -> Site:
        # A cache for each site, so that processes which encode different sites never wait.
        home = Home.of("source", self._work / "encoded" / f"{folder.parent.name}-{folder.name}")
        labels = labels_of(folder)
        with lock(self._work, str(home.root)), open_cache(home, _CACHE_GIGABYTES) as cache:
            cases = [it for it in take_in(home, folder, modality=modality).cases if it.id in labels]
            preprocessing = Preprocessing(modality=modality)
            encoder = Encoder(self._backbone, preprocessing, self._hardware, cache)
            # One missing view would have a case's cached views encoded again too.
            for view in self._views[1:]:
                list(encoder.encode(cases, None, lambda _, view=view: [view]))
            results = encoder.encode(cases, None, lambda _: self._views)
            rows = self.enter_context(collect(cases, results, home.folder("cache")))
        classes = sorted(set(labels.values()))
        return Site(rows, classes, torch.tensor([classes.index(labels[c.id]) for c in rows.cases]))
