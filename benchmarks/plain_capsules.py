"""COVID-CAPS as its equations read, in float32: what the product is tested and timed against."""

from collections.abc import Mapping

import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class PlainCapsules(nn.Module):
    def __init__(self, input_size: int, outputs: int, output_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, output_size, input_size))

    def forward(self, u: Tensor) -> Tensor:
        u_hat = torch.einsum("jok,nik->njio", self.weight, u)
        b = u_hat.new_zeros(u_hat.shape[:3])
        for rounds_left in (2, 1, 0):
            s = torch.einsum("nji,njio->njo", b.softmax(dim=1), u_hat)
            length = (s.square().sum(dim=2, keepdim=True) + 1e-7).sqrt()
            v = s * length / (1 + length**2)
            if rounds_left:
                b = torch.einsum("njio,njo->nji", u_hat, v)
        return v


class PlainCovidCaps(nn.Module):
    """Takes a bundle's tensors, and gives each class capsule's length."""

    def __init__(self, tensors: Mapping[str, NDArray]) -> None:
        super().__init__()
        self.conv1, self.norm = nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64, eps=1e-3)
        self.conv2, self.conv3 = nn.Conv2d(64, 64, 3), nn.Conv2d(64, 128, 3)
        self.conv4 = nn.Conv2d(128, 128, 3)
        self.first, self.second = PlainCapsules(128, 32, 8), PlainCapsules(8, 32, 8)
        self.capsules = PlainCapsules(8, len(tensors["head.capsules.weight"]), 16)
        self.load_state_dict({k.partition(".")[2]: torch.tensor(v) for k, v in tensors.items()})

    def forward(self, pixels: Tensor) -> Tensor:
        maps = (pixels[:, None] / 255).to(self.conv1.weight.dtype).repeat(1, 3, 1, 1)
        maps = self.norm(self.conv1(maps).relu())
        maps = nn.functional.avg_pool2d(self.conv2(maps).relu(), 2)
        maps = self.conv4(self.conv3(maps).relu()).relu()
        return self.capsules(self.second(self.first(maps.flatten(2).mT))).norm(dim=2)
