import gc

import numpy as np
import pytest
import torch

from shared.compute.frozen import Frozen
from shared.compute.hardware import Hardware
from shared.demo.phantoms import write_site
from shared.keys.keyring import pin
from shared.storage.home import Home
from source_site.export import export
from source_site.training import train
from target_site.adaptation import adapt
from target_site.prediction import predict
from tests.computing import error, needs_a_gpu, network_with, phantom_pixels, train_whole

pytestmark = [pytest.mark.cuda, needs_a_gpu]


@pytest.mark.parametrize("name", ["tiny", "resnet50", "dinov2-small", "covid-caps"])
def test_frozen_pass_agrees_with_the_processor_and_ignores_its_batch(name):
    backbone = network_with(name, "capsules" if name == "covid-caps" else "standardised").backbone
    pixels = phantom_pixels(70)
    expected = backbone(pixels[-2:])
    frozen = Frozen(backbone.cuda(), Hardware.choose("cuda"))
    found = torch.cat([rows for _, rows in frozen.each(enumerate(pixels.split(3)))])
    assert error(found[-2:], expected) < 0.03
    assert found[37].equal(frozen(pixels[37:38])[0].cpu())


def test_training_steps_never_wait_for_the_gpu():
    def forbid_waiting(step):
        torch.cuda.set_sync_debug_mode("error" if 2 <= step < 6 else "default")

    network, hardware = network_with("resnet50", "batchnorm"), Hardware.choose("cuda")
    try:
        losses = train_whole(network, phantom_pixels(8), hardware, 8, forbid_waiting)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < losses[0]


def test_batch_too_large_for_the_card_gives_the_same_result(capsys):
    hardware, pixels = Hardware.choose("cuda"), phantom_pixels(64)
    expected = train_whole(network_with("resnet50"), pixels, hardware, 3)
    gc.collect()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2.4e9
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        found = train_whole(network_with("resnet50"), pixels, hardware, 3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "recomputed" in capsys.readouterr().err
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("recipe", ["default", "shot"])
def test_whole_story_runs_repeatably_and_predicts_as_the_processor_does(tmp_path, recipe, dtype):
    data = tmp_path / "data"
    write_site(data, scanner="a", studies=16, seed=0)
    options = {"recipe": recipe, "steps": 20, "device": Hardware(torch.device("cuda"), dtype)}
    train(data, backbone="tiny", **options)
    exported = export(out=tmp_path / "bundle.pt")
    pin(Home.of("target"), exported.key_path, exported.bundle.signer)
    first, second = (adapt(exported.path, data, tmp_path / "a.pt", **options) for _ in range(2))
    assert first.losses == second.losses
    there, here = (
        [
            it.probabilities["covid"]
            for it in predict(tmp_path / "a.pt", data, None, device=d).answers
        ]
        for d in (options["device"], "cpu")
    )
    assert np.abs(np.subtract(there, here)).mean() < 0.05
