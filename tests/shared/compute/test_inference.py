import pytest
import torch

from shared.compute.inference import read
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from tests.computing import EXACT


@pytest.fixture
def network():
    """Its score for class 0 is a slice's first value, and class 1 is normal."""
    network = Network(NetworkSpec(backbone="tiny", normal_class=1), 2).requires_grad_(False)
    network.neck.linear.weight.zero_()[0, 0] = 1
    network.head.direction.copy_(torch.eye(2, network.width))
    return network


def study(network, values):
    slices = torch.zeros(len(values), network.spec.summary_width)
    slices[:, 0] = torch.tensor(values)
    return slices


def test_a_lesion_on_three_slices_of_sixty_decides_the_study(network):
    values = [-2.0] * 60
    values[20:23] = 3.0, 5.0, 4.0
    reading = read(network, [study(network, values)], EXACT)
    assert reading.scores.tolist() == [[4, 0]]
    assert reading.telling == [[21, 22, 20]]


def test_a_long_study_scores_as_a_short_one_like_it(network):
    short, long = study(network, [-2.0, 1.0] * 5), study(network, [-2.0, 1.0] * 150)
    assert read(network, [short, long], EXACT).scores.tolist() == [[1, 0], [1, 0]]
