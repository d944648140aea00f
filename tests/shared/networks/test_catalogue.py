import pytest

from shared.errors import Refusal
from shared.networks.catalogue import NetworkSpec, network_shapes
from shared.networks.network import Network
from shared.networks.pretrained import published_weights


@pytest.mark.parametrize(
    ("backbone", "neck"),
    [
        ("dinov2-small", "standardised"),
        ("resnet50", "batchnorm"),
        ("resnet18", "standardised"),
        ("covid-caps", "capsules"),
        ("tiny", "batchnorm"),
    ],
)
def test_the_table_of_tensors_is_what_torch_builds(backbone, neck):
    spec = NetworkSpec(backbone=backbone, neck=neck)
    state = Network(spec, 3).state_dict()
    built = {name: tuple(it.shape) for name, it in state.items() if it.is_floating_point()}
    assert built == network_shapes(spec, 3)


def test_weights_other_than_the_published_ones_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(Refusal, match="SHA-256"):
        published_weights("resnet18", tmp_path / "model.safetensors")
