import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from shared.compute.optimiser import Optimiser
from tests.computing import SCHEDULE, needs_a_gpu


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, needs_a_gpu])]
)
@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_steps_are_those_of_pytorchs_own_classes(name, device):
    ours = nn.ModuleDict({"backbone": nn.Conv2d(3, 3, 3), "neck": nn.Conv2d(3, 2, 1)})
    theirs = copy.deepcopy(ours.to(device, memory_format=torch.channels_last))
    groups = [{"params": part.parameters(), "weight_decay": 1e-3} for part in theirs.values()]
    reference = (
        torch.optim.Adam(groups)
        if name == "adam"
        else torch.optim.SGD(groups, momentum=0.9, nesterov=True)
    )
    optimiser = Optimiser(
        ours, SCHEDULE.model_copy(update={"optimiser": name, "backbone_weight_decay": 1e-3})
    )
    for factor in (1, 0.5, 0.2):
        inputs = torch.randn(4, 3, 5, 5, device=device)
        for module in (ours, theirs):
            module.zero_grad()
            module["neck"](module["backbone"](inputs)).square().mean().backward()
        reference.param_groups[0]["lr"], reference.param_groups[1]["lr"] = (
            1e-3 * factor,
            1e-2 * factor,
        )
        reference.step()
        optimiser.step(factor)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_training_a_resnet_imports_neither_the_compiler_nor_timm():
    script = (
        "import sys; from tests.computing import *; import source_site.training\n"
        "train_whole(network_with('resnet18'), phantom_pixels(2), EXACT, 1)\n"
        "assert not {'torch._dynamo', 'timm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])
