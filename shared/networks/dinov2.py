"""The first eight blocks of DINOv2-S, read at its middle blocks.

Those keep the texture of a lung, which later blocks trade for the identity of objects.
"""

from typing import cast

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional

from shared.networks.backbone import INPUT_SIZE, Backbone
from shared.networks.tables import DINOV2_TAPS, DINOV2_WIDTH

_CHEST = (..., slice(3, 13), slice(2, 14))
"""The patches, of 16 by 16, that leave out the corners' lettering and the abdomen."""


class Dinov2(Backbone):
    def __init__(self) -> None:
        super().__init__()
        model = timm.create_model(
            "vit_small_patch14_dinov2",
            depth=max(DINOV2_TAPS),
            final_norm=False,
            dynamic_img_size=True,
            weight_init="skip",
        )
        self.model = cast(VisionTransformer, model)

    def feature_maps(self, images: Tensor) -> Tensor:
        blocks = self.model.forward_intermediates(
            images,
            indices=[tap - 1 for tap in DINOV2_TAPS],
            output_fmt="NLC",
            intermediates_only=True,
        )
        tokens = functional.layer_norm(torch.stack(list(blocks), dim=2).float(), [DINOV2_WIDTH])
        return tokens.flatten(2).unflatten(1, (16, 16)).permute(0, 3, 1, 2)

    def pool(self, maps: Tensor) -> Tensor:
        """Block by block: the strongest response anywhere, then the mean over the chest."""
        pooled = maps.amax(dim=(2, 3)), maps[_CHEST].mean(dim=(2, 3))
        return torch.cat([it.unflatten(1, (-1, DINOV2_WIDTH)) for it in pooled], dim=2).flatten(1)

    def fold(self) -> None:
        self.model.set_input_size((INPUT_SIZE, INPUT_SIZE))
