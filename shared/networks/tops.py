"""The linear layers above a backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class StandardisedNeck(nn.Module):
    """Has no BatchNorm, so a case's features never depend on its batch."""

    mean: Tensor
    scale: Tensor

    def __init__(self, inputs: int, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.linear = nn.Linear(inputs, features)
        # A small start keeps random directions out of a model that is trained only briefly.
        nn.init.normal_(self.linear.weight, std=0.05 / inputs**0.5)
        nn.init.zeros_(self.linear.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.linear((inputs - self.mean) / self.scale)
        return features


class BatchNormNeck(nn.Module):
    """SHOT's bottleneck."""

    def __init__(self, inputs: int, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, features)
        self.norm = nn.BatchNorm1d(features)
        nn.init.xavier_normal_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.norm(self.linear(inputs))
        return features


class WeightNormalisedHead(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(nn.init.orthogonal_(torch.empty(classes, features)))
        self.magnitude = nn.Parameter(torch.ones(classes, 1))
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, features: Tensor) -> Tensor:
        weight = self.magnitude * functional.normalize(self.direction)
        return functional.linear(features, weight, self.bias)
