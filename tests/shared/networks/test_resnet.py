import pytest
import timm
import torch

from shared.networks import integers
from tests.computing import error, network_with, phantom_pixels


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnet_and_its_frozen_forms_give_what_timm_gives(name):
    backbone, pixels = network_with(name).backbone, phantom_pixels(1)
    theirs = timm.create_model(name, num_classes=0).eval()
    theirs.load_state_dict(backbone.model.state_dict())
    with torch.no_grad():
        expected = theirs(backbone.as_input(pixels))
        assert error(backbone(pixels), expected) < 1e-5
        assert error(backbone.frozen(torch.float32)(pixels), expected) < 1e-5
        assert error(backbone.frozen(torch.bfloat16)(pixels), expected) < 0.02


@pytest.mark.skipif(not integers.supported(), reason="this processor has no VNNI")
def test_integers_stay_within_a_few_per_cent_of_float32():
    backbone, pixels = network_with("resnet18").backbone, phantom_pixels(2)
    with torch.no_grad():
        assert error(integers.in_integers(backbone, torch.float32)(pixels), backbone(pixels)) < 0.04


def test_frozen_form_is_unmoved_by_later_training():
    backbone, pixels = network_with("resnet18").backbone, phantom_pixels(1)
    twin = backbone.frozen(torch.float32)
    with torch.no_grad():
        before = backbone(pixels)
        for parameter in backbone.parameters():
            parameter.zero_()
        assert error(twin(pixels), before) < 1e-5
