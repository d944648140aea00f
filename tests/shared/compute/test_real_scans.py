"""The fast paths against plain float32, on public X-rays and with the published weights."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from benchmarks.sites import labels_of
from shared.bundle.manifest import Preprocessing
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.compute.hasty import encode_hastily
from shared.compute.inference import read
from shared.imaging.discovery import find_cases
from shared.imaging.loading import load_cases
from shared.imaging.options import ReadOptions
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.networks.pretrained import published_weights
from shared.storage.home import Home

pytestmark = pytest.mark.server

XRAY = Preprocessing(modality="xray")
CLASSES = ["covid", "normal", "pneumonia"]


def test_integers_keep_99_per_cent_of_each_class(reference_data):
    fast, exact = both_ways(reference_data, "resnet50", every=1)
    for index in range(len(CLASSES)):
        assert (fast.argmax(dim=1)[exact.argmax(dim=1) == index] == index).float().mean() >= 0.99
    assert (fast - exact).abs().mean() < 0.02


def test_default_network_in_half_precision_gives_nearly_the_same_probabilities(reference_data):
    fast, exact = both_ways(reference_data, "dinov2-small", every=3)
    assert (fast - exact).abs().mean() < 0.02
    assert (fast - exact).abs().max() < 0.1


def both_ways(reference_data, name, every):
    """Probabilities by the fast path and in plain float32, at a site that the model never saw."""
    network = Network(NetworkSpec(backbone=name), 3).take(published_weights(name, None), "backbone")
    source, target = (reference_data / "sites/xray" / site for site in "ca")
    taught, cases = (find_cases(it, ReadOptions(modality="xray")).cases for it in (source, target))
    taught, cases, hardware = taught[::8], cases[::every], Hardware.choose("cpu")

    with open_cache(Home.of("target"), 1) as cache:
        encoded = Encoder(network.backbone, XRAY, hardware, cache).encode(taught)
        labels = labels_of(source)
        teach(
            network,
            torch.cat([it.views["plain"] for it in encoded]),
            [labels[it.id] for it in taught],
        )
        encoded = encode_hastily(network, XRAY, hardware, cache, cases, digests_of(cases))
        fast = read(network, (it.views["plain"] for it in encoded), hardware).scores

    plain = torch.nn.Sequential(network.backbone, network.neck, network.head)
    with torch.no_grad():
        exact = torch.cat([plain(torch.tensor(it.images)) for it in load_cases(cases, XRAY)])
    return fast.softmax(dim=1), exact.softmax(dim=1)


def teach(network, outputs, labels):
    outputs = outputs.float()
    scale = outputs.std(dim=0).clamp(min=0.2 * outputs.std(dim=0).median())
    network.neck.mean.copy_(outputs.mean(dim=0))
    network.neck.scale.copy_(scale)
    fitted = LogisticRegression(C=0.01, class_weight="balanced")
    fitted.fit((outputs - outputs.mean(dim=0)) / scale, labels)
    network.neck.linear.weight.data[:3] = torch.from_numpy(fitted.coef_.astype(np.float32))
    network.head.direction.data = torch.eye(3, network.width)
