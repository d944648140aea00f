"""Where in an image a class's score came from.

This is HiResCAM (Draelos and Carin 2020) on the backbone's last feature maps: gradient times
activation, summed over channels. Activations count from their mean over the image, so that what
is everywhere marks nothing. Only the layers above the maps are differentiated.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from shared.compute.inference import through
from shared.metrics.arrays import Floats
from target_site.model import Model

_FINEST_GRID = 28


class Saliency:
    def __init__(self, model: Model) -> None:
        self._model = model
        # A head fitted to local labels reads the source's backbone, which may be another one.
        backbones = dict.fromkeys([model.network.backbone, model.source.backbone])
        self._backbones = [backbone.frozen(model.hardware.dtype) for backbone in backbones]

    def heat(self, images: NDArray[np.uint8], class_index: int) -> Floats:
        """A coarse map for each of one case's images. Together they run from 0 to 1."""
        model, own, of_source = self._model, self._backbones[0], self._backbones[-1]
        pixels = torch.tensor(images, device=model.hardware.device)
        with torch.no_grad():
            maps = [it.feature_maps(it.as_input(pixels)).float() for it in self._backbones]
        with torch.enable_grad():
            for each in maps:
                each.requires_grad_()
            _, _, scores = through(model.network, own.pool(maps[0]), model.hardware)
            log_p = model.log_probabilities(scores, of_source.summary(of_source.pool(maps[-1])))
            rivals = log_p[:, np.arange(log_p.shape[1]) != class_index]
            log_odds = log_p[:, class_index] - rivals.logsumexp(dim=1)
            slopes = torch.autograd.grad(log_odds.sum(), maps, materialize_grads=True)
        shares = [
            (slope * (each - each.mean(dim=(2, 3), keepdim=True))).sum(dim=1).detach()
            for slope, each in zip(slopes, maps, strict=True)
        ]
        heat = torch.stack(shares).sum(dim=0)
        heat = functional.adaptive_avg_pool2d(heat, min(_FINEST_GRID, heat.shape[-1])).relu()
        return np.asarray((heat / heat.max().clamp(min=1e-20)).cpu())
