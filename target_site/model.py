"""A verified bundle as networks that can be run."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from shared.bundle.manifest import Manifest
from shared.bundle.signed import Bundle
from shared.compute.hardware import Hardware
from shared.compute.inference import Reading
from shared.compute.likeness import Spread
from shared.networks.network import Arrays, Network


@dataclass(frozen=True)
class Model:
    bundle: Bundle
    hardware: Hardware

    @property
    def manifest(self) -> Manifest:
        return self.bundle.manifest

    @cached_property
    def network(self) -> Network:
        return self._load(self.bundle.tensors)

    @cached_property
    def source(self) -> Network:
        """The network as the source sent it. It shares the backbone if that is unchanged."""
        if self.manifest.local is None:
            return self.network
        if self.manifest.local.backbone_changed:
            return self._load(self.source_tensors)
        return self.network.with_new_top().take(self.source_tensors, "neck", "head")

    @property
    def source_tensors(self) -> Arrays:
        tensors = self.bundle.tensors
        own = [name for name in tensors if not name.startswith(("source.", "local."))]
        return {name: tensors.get(f"source.{name}", tensors[name]) for name in own}

    @property
    def source_temperature(self) -> float:
        if self.manifest.local:
            return self.manifest.local.source_temperature
        return self.manifest.calibration.temperature if self.manifest.calibration else 1

    @cached_property
    def training_spread(self) -> Spread | None:
        if self.manifest.fit is None:
            return None
        return Spread(self.tensor("aggregate.mean"), self.tensor("aggregate.scale"))

    def tensor(self, name: str) -> Tensor:
        return torch.tensor(self.bundle.tensors[name])

    def source_log_probabilities(self, by_source: Reading) -> Tensor:
        return (by_source.scores / self.source_temperature).log_softmax(dim=1)

    def log_probabilities(self, scores: Tensor, summaries: Tensor) -> Tensor:
        """From `network`'s scores and `source`'s summaries, before any calibration at this site."""
        local = self.manifest.local
        temperature = local.temperature if local else self.source_temperature
        log_p = (scores / temperature).log_softmax(dim=1)
        if local and local.labels:
            return corrected(log_p, summaries, self.tensor("local.head").to(log_p.device))
        return log_p

    def _load(self, tensors: Arrays) -> Network:
        network = Network.of(self.manifest.network, len(self.manifest.classes), tensors)
        return network.to(self.hardware.device)


def corrected(log_probabilities: Tensor, summaries: Tensor, head: Tensor) -> Tensor:
    """Apply the head that was fitted to local labels, which sits beside h."""
    classes = len(head)
    of_model, of_summary, bias = head[:, :classes], head[:, classes:-1], head[:, -1]
    parts = [part.float() @ of_summary.T for part in summaries.split(4096)]
    return (log_probabilities @ of_model.T + torch.cat(parts) + bias).log_softmax(dim=1)
