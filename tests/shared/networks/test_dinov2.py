import timm
import torch
from torch.nn import functional

from tests.computing import error, network_with, phantom_pixels


def test_dinov2_and_its_frozen_forms_give_what_timm_gives():
    backbone = network_with("dinov2-small").backbone
    theirs = timm.create_model(
        "vit_small_patch14_dinov2", depth=8, final_norm=False, dynamic_img_size=True
    ).eval()
    theirs.load_state_dict(backbone.model.state_dict())
    images = backbone.as_input(phantom_pixels(1))
    with torch.no_grad():
        blocks = theirs.forward_intermediates(images, indices=[4, 5, 6, 7], intermediates_only=True)
        expected = torch.cat([functional.layer_norm(it.movedim(1, 3), [384]) for it in blocks], 3)
        for form, dtype, allowed in (
            (backbone, torch.float32, 1e-5),
            (backbone.frozen(torch.float32), torch.float32, 1e-5),
            (backbone.frozen(torch.bfloat16), torch.bfloat16, 0.02),
        ):
            assert error(form.feature_maps(images.to(dtype)).movedim(1, 3), expected) < allowed
