"""Drawings of a chest, which show roughly where a backbone puts scans and cost no privacy."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from shared.compute.hardware import Hardware
from shared.compute.likeness import Spread
from shared.compute.views import Grey
from shared.networks.backbone import INPUT_SIZE
from shared.networks.network import Network

_SKETCHES = 16


@torch.no_grad()
def public_spread(network: Network, hardware: Hardware) -> Spread:
    random = np.random.default_rng(0)
    pixels = torch.from_numpy(np.stack([_sketch(random) for _ in range(_SKETCHES)]))
    with hardware.mixed_precision():
        outputs = network.backbone(pixels.to(hardware.device))
    spread = Spread.of(outputs.float().cpu())
    # So few drawings say little of a value that they leave still.
    return Spread(spread.mean, spread.scale.hypot(spread.scale.median() / 2))


def _sketch(random: np.random.Generator) -> Grey:
    down = np.linspace(-1, 1, INPUT_SIZE)[:, None]
    out = np.abs(down.T)
    body = expit(30 * (random.uniform(0.8, 0.95) - out)) * expit(20 * (down + 1 - 0.4 * out))
    height = random.uniform(0.5, 0.7)
    lungs = expit(6 * (1 - ((out - 0.4) / 0.3) ** 2 - ((down + 0.05) / height) ** 2))
    arcs = np.sin(random.uniform(25, 35) * (down - 0.6 * (out - 0.25) ** 2))
    ribs = expit(6 * arcs - 2) * (out < 0.75) * (0.3 + lungs)
    texture = sum(
        width**1.7 * gaussian_filter(random.standard_normal(body.shape), width)
        for width in (1, 2, 4, 8, 16)
    )
    grey = body * (170 - 100 * lungs + 25 * ribs) + 7 + 5 * texture
    return np.asarray(grey.clip(0, 255), np.uint8)
