"""The product's own training and adaptation, on sites that are encoded once and kept in memory."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.sites import labels_of
from shared.bundle.signed import sign_bundle
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoded, Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows
from shared.imaging.cases import Case
from shared.intake import take_in
from shared.metrics.arrays import Floats, Integers
from shared.metrics.scores import score
from shared.storage.home import Home
from source_site.recipes import SourceRecipe
from source_site.training import train
from target_site.model import Model
from target_site.recipes import DEFAULT as TARGET_DEFAULT


@dataclass(frozen=True)
class Site:
    cases: list[Case]
    encoded: list[Encoded]
    truth: Integers

    def rows(self, indices: Sequence[int] | None = None) -> Rows:
        """As `adapt` would hold these cases, without their labels."""
        chosen = range(len(self.cases)) if indices is None else indices
        rows = Rows(io.BytesIO())
        for index in chosen:
            rows.add(self.cases[index], self.encoded[index])
        return rows


class Workbench:
    def __init__(self, sites: Path, work: Path, device: str, cache_folder: Path) -> None:
        self.sites, self.work, self.hardware = sites, work, Hardware.choose(device)
        os.environ["SOURCE_SITE_HOME"] = str(work / "source")
        self.home = Home.of("source")
        (self.home.root / "cache").symlink_to(cache_folder)
        self._encoded: dict[tuple[str, str], Site] = {}
        self.model = cache(self._model)

    def _model(self, site: str, seed: int, recipe: SourceRecipe) -> Model:
        run = train(
            self.sites / site,
            modality="ct" if "ct" in Path(site).parts else "xray",
            recipe=recipe,
            device=self.hardware,
            seed=seed,
        ).run
        key = ec.generate_private_key(ec.SECP256R1())
        return Model(sign_bundle(run.manifest, run.tensors(), key), self.hardware)

    def site(self, name: str, model: Model, labels: dict[str, str] | None = None) -> Site:
        key = name, model.manifest.network.backbone
        if key not in self._encoded:
            preprocessing, labels = (
                model.manifest.preprocessing,
                labels or labels_of(self.sites / name),
            )
            cases = take_in(self.home, self.sites / name, modality=preprocessing.modality).cases
            with open_cache(self.home, 20) as store:
                encoder = Encoder(model.network.backbone, preprocessing, self.hardware, store)
                digests = digests_of(cases)
                turned = set(sorted(digests)[: TARGET_DEFAULT.rotated_cases])
                encoded = encoder.encode(
                    cases, digests, lambda it: ["plain", "rotated"] if it in turned else ["plain"]
                )
                truth = np.array([model.manifest.classes.index(labels[case.id]) for case in cases])
                self._encoded[key] = Site(cases, list(encoded), truth)
        return self._encoded[key]


def accuracies(truth: Integers, log_probabilities: Floats) -> list[float]:
    """Accuracy and balanced accuracy, in percent."""
    classes = [str(index) for index in range(log_probabilities.shape[1])]
    scores = score(truth, np.exp(np.asarray(log_probabilities, float)), classes)
    return [100 * scores.accuracy, 100 * scores.balanced_accuracy]
