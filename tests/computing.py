"""Small networks, images and jobs for the tests of speed and survival."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from shared.compute.hardware import Hardware
from shared.compute.inference import through
from shared.compute.loop import optimise
from shared.compute.schedule import Schedule
from shared.demo.phantoms import plan_site
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network

EXACT = Hardware(torch.device("cpu"), torch.float32)
SCHEDULE = Schedule(rate=1e-2, backbone_rate=1e-3, decay="inverse", weight_decay=1e-3)

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def phantom_pixels(count, size=224):
    phantoms = plan_site(scanner="a", studies=count, seed=0, size=96)
    images = [Image.fromarray(it.telling_slice()).resize((size, size)) for it in phantoms]
    return torch.from_numpy(np.stack(images))


def network_with(backbone, neck="standardised"):
    """Random weights, with BatchNorm as training leaves it: neither zeros nor ones."""
    network = Network(NetworkSpec(backbone=backbone, neck=neck), 2)
    random = torch.Generator().manual_seed(0)
    for norm in network.backbone.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.weight.data.uniform_(0.5, 1.5, generator=random)
            norm.bias.data.normal_(0, 0.1, generator=random)
            norm.running_mean.normal_(0, 0.1, generator=random)
            norm.running_var.uniform_(0.3, 0.6, generator=random)
    for name, parameter in network.backbone.named_parameters():
        if name.endswith(("cls_token", "pos_embed", "gamma")):
            parameter.data.normal_(0, 0.3, generator=random)
    return network


def error(found, expected):
    found, expected = found.detach().cpu().float(), expected.detach().cpu().float()
    return ((found - expected).norm() / expected.norm()).item()


def train_whole(network, pixels, hardware, steps, before_step=lambda step: None):
    """Train all of a network to tell odd images from even ones, and return the losses."""

    def loss_at(step, random):
        before_step(step)
        scores = through(network, pixels, hardware)[2]
        return nn.functional.cross_entropy(scores, hardware.send(torch.arange(len(pixels)) % 2))

    network.to(hardware.device).train()
    return optimise(network, loss_at, SCHEDULE, steps, hardware=hardware, seed=0, task="Test")
