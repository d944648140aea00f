"""The first eight blocks of DINOv2-S, read at its middle blocks. A test holds them equal to timm's.

Those keep the texture of a lung, which later blocks trade for the identity of objects.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.networks.backbone import INPUT_SIZE, Backbone
from shared.networks.tables import DINOV2_TAPS
from shared.networks.tables import DINOV2_WIDTH as WIDTH

_HEADS, _PATCH, _PUBLISHED_GRID = 6, 14, 37
_GRID = INPUT_SIZE // _PATCH
_CHEST = (..., slice(3, 13), slice(2, 14))
"""The patches, of 16 by 16, that leave out the corners' lettering and the abdomen."""


class Dinov2(Backbone):
    images_at_once = 4

    def __init__(self) -> None:
        super().__init__()
        self.model = _Transformer()

    def feature_maps(self, images: Tensor) -> Tensor:
        tokens, taps = self.model.tokens(images), []
        for number, block in enumerate(self.model.blocks, 1):
            tokens = self.recomputed(block, tokens)
            if number in DINOV2_TAPS:
                taps.append(tokens[:, 1:])
        normalised = functional.layer_norm(torch.stack(taps, dim=2).float(), [WIDTH])
        return normalised.reshape(len(images), _GRID, _GRID, -1).permute(0, 3, 1, 2)

    def pool(self, maps: Tensor) -> Tensor:
        """Block by block: the strongest response anywhere, then the mean over the chest."""
        pooled = maps.amax(dim=(2, 3)), maps[_CHEST].mean(dim=(2, 3))
        return torch.cat([it.unflatten(1, (-1, WIDTH)) for it in pooled], dim=2).flatten(1)

    def fold(self) -> None:
        self.model.pos_embed.data = self.model.positions()


class _Transformer(nn.Module):
    """Holds the weights under their published names."""

    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _PUBLISHED_GRID**2, WIDTH))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, _PATCH, _PATCH)})
        self.blocks = nn.ModuleList(_Block() for _ in range(max(DINOV2_TAPS)))

    def tokens(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).mT
        return torch.cat([self.cls_token.expand(len(images), 1, -1), patches], 1) + self.positions()

    def positions(self) -> Tensor:
        """The published embeddings, resampled to this grid."""
        if self.pos_embed.shape[1] == 1 + _GRID**2:
            return self.pos_embed
        grid = self.pos_embed[:, 1:].mT.unflatten(2, (_PUBLISHED_GRID, _PUBLISHED_GRID))
        grid = functional.interpolate(grid, _GRID, mode="bicubic", antialias=True)
        return torch.cat([self.pos_embed[:, :1], grid.flatten(2).mT], dim=1)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.attn = _linear_layers(qkv=(WIDTH, 3 * WIDTH), proj=(WIDTH, WIDTH))
        self.ls1 = nn.ParameterDict({"gamma": torch.ones(WIDTH)})
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.mlp = _linear_layers(fc1=(WIDTH, 4 * WIDTH), fc2=(4 * WIDTH, WIDTH))
        self.ls2 = nn.ParameterDict({"gamma": torch.ones(WIDTH)})

    def forward(self, tokens: Tensor) -> Tensor:
        by_head = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, _HEADS, -1))
        queries, keys, values = by_head.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
        tokens = tokens + self.ls1["gamma"] * self.attn["proj"](attended.flatten(2))
        hidden = functional.gelu(self.mlp["fc1"](self.norm2(tokens)))
        outputs: Tensor = tokens + self.ls2["gamma"] * self.mlp["fc2"](hidden)
        return outputs


def _linear_layers(**sizes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
