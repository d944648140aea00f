import pytest
import torch

from shared.compute.frozen import Frozen, has_rough_form
from shared.compute.hardware import Hardware
from tests.computing import EXACT, error, network_with, phantom_pixels


def test_each_item_gets_its_own_rows_whatever_their_number():
    backbone, counts = network_with("tiny").backbone, [1, 0, 11, 3, 0, 30, 1]
    items = phantom_pixels(sum(counts), size=64).split(counts)
    results = list(Frozen(backbone, EXACT).each(enumerate(items)))
    assert [(tag, len(rows)) for tag, rows in results] == list(enumerate(counts))
    assert error(torch.cat([rows for _, rows in results]), backbone(torch.cat(items))) < 1e-5


@pytest.mark.parametrize(
    ("name", "rough"),
    [("tiny", False), ("resnet18", False), ("resnet18", True), ("dinov2-small", False)],
)
def test_output_does_not_depend_on_the_images_beside_it(name, rough):
    backbone, hardware = network_with(name).backbone, Hardware.choose("cpu")
    if rough and not has_rough_form(backbone, hardware):
        pytest.skip("this processor has no VNNI")
    frozen, pixels = Frozen(backbone, hardware, rough=rough), phantom_pixels(4)
    pixels[0] = 255
    assert frozen(pixels)[3].equal(frozen(pixels[3:])[0])


def test_images_are_read_only_a_little_ahead():
    taken, image = [], phantom_pixels(1, size=64)

    def endless():
        while True:
            taken.append(1)
            yield None, image

    next(Frozen(network_with("tiny").backbone, EXACT).each(endless()))
    assert len(taken) < 100 * torch.get_num_threads()
