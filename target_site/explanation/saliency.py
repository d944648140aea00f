"""Where in an image a class's score came from.

Two maps are made of the backbone's last features, and multiplied. HiResCAM (Draelos and Carin 2020)
credits only the places that were pooled, but is speckled where pooling takes a maximum. Grad-CAM
(Selvaraju et al. 2017) marks all that looks like the class, whether or not the model used it.
Features count from their mean over the image, so that what is everywhere marks nothing.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from torch import Tensor

from shared.compute.inference import through
from shared.metrics.arrays import Floats
from target_site.model import Model

_SPREAD_OF_USE = 1 / 24
_SPREAD_OF_LIKENESS = 1 / 32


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
        slope, features = torch.cat(slopes, dim=1), torch.cat(maps, dim=1).detach()
        features -= features.mean(dim=(2, 3), keepdim=True)
        used = _spread((slope * features).sum(dim=1), _SPREAD_OF_USE)
        alike = (slope.sum(dim=(2, 3), keepdim=True) * features).sum(dim=1)
        heat = used * _spread(alike, _SPREAD_OF_LIKENESS)
        return np.asarray(heat / (heat.max() or 1), dtype=np.float32)


def _spread(maps: Tensor, share_of_width: float) -> Floats:
    """Smooth each map, and keep what speaks for the class."""
    width = share_of_width * maps.shape[-1]
    return np.asarray(gaussian_filter(maps.double().cpu().numpy(), (0, width, width)).clip(min=0))
