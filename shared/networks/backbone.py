"""What every backbone does: grey pixels in, feature maps out, then pooling."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

INPUT_SIZE = 224

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        """Take (images, size, size) grey levels from 0 to 255."""
        return self.pool(self.feature_maps(self.as_input(pixels)))

    def as_input(self, pixels: Tensor) -> Tensor:
        grey = pixels[:, None].float() / 255
        if grey.shape[-1] != INPUT_SIZE:
            grey = functional.interpolate(grey, INPUT_SIZE, mode="bilinear", antialias=True)
        dtype = next(self.parameters()).dtype
        return self.colour(grey).to(dtype).contiguous(memory_format=torch.channels_last)

    def colour(self, grey: Tensor) -> Tensor:
        mean, deviation = grey.new_tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION])[..., None, None]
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
        with torch.no_grad():
            twin.fold()
        return twin.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    def fold(self) -> None:
        """Do once whatever is the same for every image."""
