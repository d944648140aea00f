import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from shared.compute import forecast
from shared.compute.forecast import MULTIPLY_ADDS, Forecast, passes_to_train
from shared.compute.schedule import PAPER_SCHEDULE
from shared.imaging.arrays import case_from_array
from shared.networks.network import new_backbone
from tests.computing import EXACT


@pytest.mark.parametrize("name", MULTIPLY_ADDS)
def test_each_backbone_costs_what_torch_counts(name):
    backbone = new_backbone(name).eval()
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        backbone(torch.zeros(1, 224, 224))
    assert counter.get_total_flops() / 2 == pytest.approx(MULTIPLY_ADDS[name], rel=0.1)


@pytest.mark.parametrize(
    ("training_passes", "unencoded", "said"),
    [(None, 1_800, "3 minutes"), (2_592_000, 0, "3 days"), (None, 0, None)],
)
def test_a_long_job_says_how_long_it_will_take(
    monkeypatch, capsys, training_passes, unencoded, said
):
    monkeypatch.setattr(forecast, "_rate", lambda _: 41e9)
    Forecast("resnet50", EXACT, training_passes).announce(unencoded)
    assert capsys.readouterr().err == (
        f"Estimated time: about {said}, plus decoding.\n" if said else ""
    )


def test_a_study_costs_a_search_of_its_slices_at_every_step():
    studies = [case_from_array(str(it), np.zeros((11, 64, 64)), "ct") for it in range(2)]
    assert passes_to_train(studies, PAPER_SCHEDULE.overridden(steps=5), 4) == 5 * 2 * (4 + 10)
