"""CP3Net's Table 1: each site's counts and pixel statistics, and each network's size."""

from functools import partial
from pathlib import Path
from typing import get_args

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.papers.encoded import Reader
from benchmarks.papers.results import Cell, Table, command
from benchmarks.sites import modality_of
from shared.names import BackboneName
from shared.networks.backbone import INPUT_SIZE
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from source_site.recipes import source_recipe


def describe_site(sites: Path, name: str, work: Path) -> Cell:
    with Reader(work) as reader:
        site = reader.site(sites / name, modality_of(name))
        levels = sum(pixels.flatten().bincount(minlength=256) for pixels in site.rows.each())
    grey, shares = torch.linspace(0, 1, 256), levels / levels.sum()
    mean = grey @ shares
    return {
        "counts": dict(zip(site.classes, site.truth.bincount().tolist(), strict=True)),
        "patients": len({case.patient for case in site.rows.cases}),
        "mean": round(mean.item(), 4),
        "deviation": round(((grey - mean).square() @ shares).sqrt().item(), 4),
    }


def describe_network(backbone: BackboneName) -> Cell:
    """Each with its paper's top and classes, else with the default's."""
    recipe = source_recipe("paper" if backbone.startswith("resnet") else "default", backbone)
    classes = 2 if backbone == "covid-caps" else 3
    network = Network(NetworkSpec(backbone=backbone, neck=recipe.neck), classes)
    # The counter does not see inside fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.head(network.neck(network.backbone(torch.zeros(1, INPUT_SIZE, INPUT_SIZE))))
    return {
        "parameters": sum(it.numel() for it in network.parameters()),
        "values": sum(it.size for it in network.tensors().values()),
        "multiply_adds": counter.get_total_flops() // 2,
    }


def main() -> None:
    options = command(__doc__).parse_args()
    sheets = sorted(options.sites.glob("*/*/labels.csv"))
    names = [sheet.parent.relative_to(options.sites).as_posix() for sheet in sheets]
    Table("table1", options).fill(
        [({"site": it}, partial(describe_site, options.sites, it, options.work)) for it in names]
        + [({"network": it}, partial(describe_network, it)) for it in get_args(BackboneName)]
    )


if __name__ == "__main__":
    main()
