import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.plain_capsules import PlainCapsules, PlainCovidCaps
from shared.compute.hardware import Hardware
from shared.compute.inference import read, through
from shared.compute.losses import margin
from shared.networks.capsules import CapsuleLayer, squash
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network

SPEC = NetworkSpec(backbone="covid-caps", neck="capsules")
EXACT, FAST = (Hardware(torch.device("cpu"), it) for it in (torch.float32, torch.bfloat16))


def blobs(count, size):
    coarse = torch.rand(count, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    return functional.interpolate(coarse, size, mode="bilinear")[:, 0]


def layer_pair(inputs, outputs, size):
    torch.manual_seed(0)
    layer, plain = CapsuleLayer(inputs, outputs, size), PlainCapsules(inputs, outputs, size)
    plain.load_state_dict(layer.state_dict())
    return layer, plain


@pytest.fixture
def network():
    """With long capsules, and a BatchNorm that matters."""
    network = Network(SPEC, 3)
    torch.manual_seed(0)
    with torch.no_grad():
        for tensor in network.backbone.norm.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_(0.05, 0.3)
        network.head.capsules.weight *= 3
    return network


def test_two_classes_take_the_papers_295_488_values():
    assert sum(it.size for it in Network(SPEC, 2).tensors().values()) == 295_488


def test_squash_keeps_the_direction_and_takes_length_5_to_25_26ths():
    torch.testing.assert_close(squash(torch.tensor([3.0, 4])), torch.tensor([0.6, 0.8]) * 25 / 26)


@pytest.mark.parametrize("shape", [(128, 32, 8), (8, 32, 8), (8, 5, 16)])
def test_routing_and_its_gradients_equal_those_of_building_every_prediction(shape):
    layers = [it.double() for it in layer_pair(*shape)]
    inputs = (3 * torch.randn(2, 50, shape[0], dtype=torch.float64)).requires_grad_()
    pull = torch.randn(2, *shape[1:], dtype=torch.float64)
    ours, plain = (
        (it(inputs), *torch.autograd.grad(it(inputs), [inputs, it.weight], pull)) for it in layers
    )
    torch.testing.assert_close(ours, plain)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_routing_a_whole_image_in_16_bits_neither_overflows_nor_drifts(dtype):
    layer, plain = layer_pair(128, 32, 8)
    inputs = (20 * torch.randn(1, 11_236, 128)).relu().to(dtype)
    with torch.autocast("cpu", dtype):
        outputs = layer(inputs)
    assert (outputs - plain(inputs.float())).norm(dim=2).median() < 0.02


def test_capsules_of_zeros_have_finite_scores_and_gradients(network):
    scores = network.head(network.neck(torch.zeros(1, 10, 128)))
    margin(scores, torch.tensor([0])).sum().backward()
    assert scores.isfinite().all()
    assert network.neck.first.weight.grad.isfinite().all()


@pytest.mark.parametrize(("hardware", "tolerance"), [(EXACT, 1e-4), (FAST, 0.02)])
def test_prediction_gives_the_plain_networks_lengths(network, hardware, tolerance):
    pixels = (255 * blobs(1, 224)).to(torch.uint8)
    with torch.no_grad():
        plain = PlainCovidCaps(network.tensors()).eval()(pixels)
    assert plain.max() > 0.3
    lengths = read(network, [pixels], hardware).scores.exp()
    torch.testing.assert_close(lengths, plain, atol=tolerance, rtol=0)


@pytest.mark.parametrize(("hardware", "likeness"), [(EXACT, 0.9999), (FAST, 0.98)])
def test_training_follows_the_plain_networks_gradient(network, hardware, likeness, monkeypatch):
    monkeypatch.setattr("shared.networks.backbone.INPUT_SIZE", 48)
    pixels, truth = (255 * blobs(3, 48)).to(torch.uint8), torch.arange(3)
    plain = PlainCovidCaps(network.tensors())
    margin(plain(pixels).log(), truth).sum().backward()
    margin(through(network.train(), pixels, hardware)[2], truth).sum().backward()
    for name, parameter in network.named_parameters():
        wanted = plain.get_parameter(name.partition(".")[2]).grad.flatten()
        assert functional.cosine_similarity(parameter.grad.flatten(), wanted, 0) > likeness, name


def test_one_training_batch_is_enough_for_batchnorms_statistics():
    backbone, images = Network(SPEC, 2).backbone, blobs(4, 32)[:, None].repeat(1, 3, 1, 1)
    in_training = backbone.train().feature_maps(images)
    torch.testing.assert_close(backbone.eval().feature_maps(images), in_training, atol=2e-3, rtol=0)


def test_the_network_learns_the_direction_of_stripes_in_forty_steps():
    network, random = Network(SPEC, 2).train(), np.random.default_rng(0)
    optimiser, truth = torch.optim.Adam(network.parameters()), torch.arange(8) % 2

    def scores():
        waves = np.sin(np.arange(16) + random.uniform(0, 7, (8, 1, 1, 1))) / 4 + 0.5
        images = torch.tensor(waves + random.normal(0, 0.1, (8, 3, 16, 16)), dtype=torch.float32)
        images = torch.where(truth[:, None, None, None] == 1, images.mT, images)
        capsules = network.backbone.pool(network.backbone.feature_maps(images))
        # So small an image has four capsules, whose sum would be squashed to nothing.
        return network.head(network.neck(capsules.repeat(1, 30, 1)))

    for _ in range(40):
        optimiser.zero_grad()
        margin(scores(), truth).mean().backward()
        optimiser.step()
    network.eval()
    assert scores().exp().round().tolist() == functional.one_hot(truth).tolist()
