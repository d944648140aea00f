"""What every backbone does: grey pixels in, feature maps out, then pooling."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from shared.names import BackboneName

INPUT_SIZE = 224

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    name: BackboneName | None = None
    precision = torch.float32
    images_at_once = 8
    """What one core takes in a frozen pass: few enough to stay in its cache."""
    short_of_memory = False
    """Keep only each block's input for the gradient, and work out the rest again."""

    def forward(self, pixels: Tensor) -> Tensor:
        """Take (images, size, size) grey levels from 0 to 255."""
        return self.pool(self.feature_maps(self.as_input(pixels)))

    def as_input(self, pixels: Tensor) -> Tensor:
        grey = pixels[:, None].float() / 255
        if grey.shape[-1] != INPUT_SIZE:
            grey = functional.interpolate(grey, INPUT_SIZE, mode="bilinear", antialias=True)
        return self.colour(grey).to(self.precision).contiguous(memory_format=torch.channels_last)

    def colour(self, grey: Tensor) -> Tensor:
        mean, deviation = _imagenet_colours(grey.device).unbind()
        return (grey - mean) / deviation

    def feature_maps(self, images: Tensor) -> Tensor:
        """Shaped (images, channels, rows, columns)."""
        raise NotImplementedError

    def pool(self, maps: Tensor) -> Tensor:
        return maps.mean(dim=(2, 3))

    def summary(self, output: Tensor) -> Tensor:
        """One vector an image, for comparing images with each other."""
        return output

    def frozen(self, dtype: torch.dtype) -> Self:
        """A faster copy that can no longer be trained."""
        twin = copy.deepcopy(self).eval().requires_grad_(False)
        twin.precision = dtype
        with torch.no_grad():
            twin.fold()
        return twin.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def fold(self) -> None:
        """Do once whatever is the same for every image."""

    def recomputed(self, block: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """Apply one of this backbone's blocks, sparing memory if it is short."""
        if not (self.short_of_memory and inputs.requires_grad):
            return block(inputs)
        outputs: Tensor = checkpoint(
            block,
            inputs,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), self._statistics_held()),
        )
        return outputs

    @contextmanager
    def _statistics_held(self) -> Iterator[None]:
        """BatchNorm must not count a batch twice."""
        norms = {it: it.momentum for it in self.modules() if isinstance(it, nn.BatchNorm2d)}
        for norm in norms:
            norm.momentum = 0
        try:
            yield
        finally:
            for norm, momentum in norms.items():
                norm.momentum = momentum


@cache
def _imagenet_colours(device: torch.device) -> Tensor:
    """Kept, because each copy to a GPU waits for all the work before it."""
    return torch.tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION], device=device)[..., None, None]
