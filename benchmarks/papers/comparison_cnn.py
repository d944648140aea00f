"""The COVID-CAPS paper's comparison: the same convolutions, then dense layers of 256, 256 and 2."""

from pathlib import Path

import torch
from torch import nn

from benchmarks.papers.encoded import Reader, Site
from shared.compute.hardware import Hardware
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from source_site.recipes import COVID_CAPS
from source_site.training.fitting import Examples, fit
from source_site.training.validation import split

_INPUTS = 106 * 106 * 128


def new_cnn(classes: int, seed: int) -> Network:
    network = Network(NetworkSpec(backbone="covid-caps", neck="capsules"), classes, seed)
    torch.manual_seed(seed)
    network.neck = nn.Sequential(
        nn.Flatten(), _dense(_INPUTS, 256), nn.ReLU(), _dense(256, 256), nn.ReLU()
    )
    network.head = _dense(256, classes)
    return network


def pretrained_cnn(
    first: Path, second: Path, modality: str, work: Path, epochs: int, hardware: Hardware, seed: int
) -> tuple[Network, list[float]]:
    """Train all of it on `first`, then the dense layers on `second`, with a new last one."""
    with Reader(work) as reader:
        site = reader.site(first, modality)
        network = new_cnn(len(site.classes), seed).to(hardware.device)
        _train(network, site, epochs, hardware, seed)
    with Reader(work, network.backbone, hardware) as reader:
        site = reader.site(second, modality)
        network.classes = len(site.classes)
        network.head = _dense(256, network.classes).to(hardware.device)
        return network, _train(network, site, epochs, hardware, seed)


def _train(network: Network, site: Site, epochs: int, hardware: Hardware, seed: int) -> list[float]:
    """The capsules' schedule, split and class weights, with cross-entropy for the margin loss."""
    schedule = COVID_CAPS.schedule.overridden(epochs=epochs)
    recipe = COVID_CAPS.model_copy(update={"loss": "focal", "gamma": 0.0, "schedule": schedule})
    examples = Examples(site.rows, site.truth, recipe, hardware)
    parts = split(examples, seed)
    return fit(network, examples, parts.members, seed, validation=parts.for_choosing_epoch)


def _dense(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
