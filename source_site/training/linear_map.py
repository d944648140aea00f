"""A standardised neck and its head as the one linear map that they make together."""

import torch
from torch import Tensor
from torch.nn import functional

from shared.compute.likeness import Spread
from shared.networks.network import Network


def spread_of(network: Network) -> Spread:
    return Spread(network.get_buffer("neck.mean").cpu(), network.get_buffer("neck.scale").cpu())


def set_spread(network: Network, spread: Spread) -> None:
    network.get_buffer("neck.mean").copy_(spread.mean)
    network.get_buffer("neck.scale").copy_(spread.scale)


def map_of(network: Network) -> Tensor:
    """A row of weights for each class, on standardised inputs, with its bias last."""
    state, head = network.state_dict(), _head_of(network)
    bias = head @ state["neck.linear.bias"] + state["head.bias"]
    return torch.column_stack([head @ state["neck.linear.weight"], bias]).cpu()


def set_map(network: Network, weights: Tensor) -> None:
    """By the least change of the neck."""
    state = network.state_dict()
    change = weights - map_of(network)
    in_neck = torch.linalg.pinv(_head_of(network).cpu()) @ change[:, :-1]
    state["neck.linear.weight"] += in_neck.to(network.device)
    state["head.bias"] += change[:, -1].to(network.device)


def _head_of(network: Network) -> Tensor:
    state = network.head.state_dict()
    weights: Tensor = state["magnitude"] * functional.normalize(state["direction"])
    return weights
