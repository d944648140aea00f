"""Real torchrun processes, on loopback."""

import csv
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch

from shared.demo.phantoms import write_slices
from shared.keys.keyring import pin
from shared.storage import ledger
from shared.storage.home import Home
from source_site.export import export
from tests.computing import error, needs_a_gpu
from tests.support import command_line

pytestmark = pytest.mark.server

TRAIN_A_RESNET = """
import sys, safetensors.torch, torch
from shared.compute.frozen import Frozen
from shared.compute.hardware import Hardware
from tests.computing import network_with, phantom_pixels, train_whole

torch.backends.cudnn.allow_tf32 = False
hardware = Hardware(Hardware.choose(sys.argv[1]).device, torch.float32)
network, pixels, passed = network_with("resnet18", "batchnorm"), phantom_pixels(5), []
network.backbone.register_forward_pre_hook(lambda _, inputs: passed.append(len(inputs[0])))
before = {name: it.clone() for name, it in network.state_dict().items() if it.ndim}
train_whole(network, pixels, hardware, 1)
found = {name: network.state_dict()[name].cpu() - it for name, it in before.items()}
found = {name: it.contiguous() for name, it in found.items() if "backbone" in name}
found["passed"] = torch.tensor(sum(passed))
found["outputs"] = Frozen(network.backbone, hardware)(pixels).cpu()
safetensors.torch.save_file(found, sys.argv[2])
"""


def launch(processes, line, folder):
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            place = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
        torchrun = [sys.executable, "-m", "torch.distributed.run", *place, "--no-python"]
        line = [*torchrun, f"--nproc-per-node={processes}", *line]
    path = os.pathsep.join([str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH", "")])
    settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    done = subprocess.run(
        line, cwd=folder, env=settings, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, needs_a_gpu])]
)
def test_two_processes_share_a_step_and_take_the_same_one_as_one_process(tmp_path, device):
    for count in (1, 2):
        launch(count, [sys.executable, "-c", TRAIN_A_RESNET, device, str(count)], tmp_path)
    one, two = (safetensors.torch.load_file(tmp_path / name) for name in "12")
    assert (one.pop("passed"), two.pop("passed")) == (5, 2)
    assert max(error(two[name], one[name]) for name in one) < 0.02


def test_commands_under_torchrun_write_once_what_one_process_writes(tmp_path, monkeypatch):
    write_slices(tmp_path / "data", images=61, seed=0)
    rows, short = {}, ("--steps", 10, "--device", "cpu")
    for count in (1, 2):
        for role in ("SOURCE", "TARGET"):
            monkeypatch.setenv(f"{role}_SITE_HOME", str(tmp_path / f"{role}{count}"))
        train = "source-site", "train", "--modality", "ct", "--backbone", "tiny", *short
        assert launch(count, command_line(*train), tmp_path).count("61 cases") == 1
        exported = export(out=tmp_path / "bundle.pt")
        pin(Home.of("target"), exported.key_path, exported.bundle.signer)
        adapt = "adapt", "--model", "bundle.pt", "--recipe", "shot", *short
        for words in (adapt, ("predict", "--model", "adapted.pt", "--device", "cpu")):
            launch(count, command_line("target-site", *words), tmp_path)
        with (tmp_path / "predictions.csv").open(encoding="utf-8-sig") as sheet:
            rows[count] = [(it["case"], float(it["p_covid"])) for it in csv.DictReader(sheet)]
        assert [it.event for it in ledger.entries(Home.of("target"))].count("scored") == 1
    assert len(rows[2]) == 61
    assert dict(rows[2]) == pytest.approx(dict(rows[1]), abs=0.02)
