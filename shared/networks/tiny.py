"""Two fixed random convolutions: enough for phantoms and tests, with nothing to download."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.networks.backbone import Backbone
from shared.networks.tables import TINY_CHANNELS


class Tiny(Backbone):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 12, 3, padding=1)
        self.conv2 = nn.Conv2d(12, TINY_CHANNELS, 3, stride=2, padding=1)
        random = np.random.default_rng(0)
        # The first layer sorts grey levels into bands; the second looks for patches of them.
        weights = {
            "conv1.weight": np.full((12, 1, 3, 3), 8 / 9),
            "conv1.bias": -8 * np.linspace(0, 1, 12),
            "conv2.weight": random.normal(size=(TINY_CHANNELS, 12, 1, 1)) / 9
            + random.normal(size=(TINY_CHANNELS, 12, 3, 3)) / 27,
            "conv2.bias": np.zeros(TINY_CHANNELS),
        }
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})

    def colour(self, grey: Tensor) -> Tensor:
        return functional.avg_pool2d(grey, 4)

    def feature_maps(self, images: Tensor) -> Tensor:
        bands = torch.exp(-self.conv1(images).square())
        return functional.relu(self.conv2(bands))

    def pool(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.amax(dim=(2, 3)), maps.mean(dim=(2, 3))], dim=1)
