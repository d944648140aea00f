"""Time COVID-CAPS against its plain float32 version, in one run.

python -m benchmarks.capsule_speed [--device cpu] [--rounds 5]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.plain_capsules import PlainCovidCaps
from shared.compute.hardware import Hardware
from shared.compute.inference import read, through
from shared.compute.losses import margin
from shared.compute.optimiser import Optimiser
from shared.networks.backbone import INPUT_SIZE
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.storage.files import write_file
from source_site.recipes import COVID_CAPS

BATCH = COVID_CAPS.schedule.batch_size
CLOCKS = {"wall": time.perf_counter, "processor": time.process_time}

Jobs = dict[str, Callable[[], object]]


def plain_jobs(network: Network, pixels: torch.Tensor, truth: torch.Tensor, device: str) -> Jobs:
    torch.backends.cudnn.allow_tf32 = False
    model = PlainCovidCaps(network.tensors()).to(device)
    optimiser = torch.optim.Adam(model.parameters())

    def train() -> float:
        optimiser.zero_grad()
        loss = margin(model.train()(pixels.to(device)).log(), truth.to(device)).mean()
        loss.backward()
        optimiser.step()
        return loss.item()

    @torch.no_grad()
    def predict() -> object:
        return model.eval()(pixels.to(device)).cpu()

    return {"training": train, "prediction": predict}


def our_jobs(network: Network, pixels: torch.Tensor, truth: torch.Tensor, device: str) -> Jobs:
    hardware = Hardware.choose(device)
    optimiser = Optimiser(network.to(hardware.device), COVID_CAPS.schedule)

    def train() -> float:
        optimiser.zero_grad()
        loss = margin(through(network.train(), pixels, hardware)[2], hardware.send(truth)).mean()
        loss.backward()
        optimiser.step(1.0)
        return loss.item()

    return {"training": train, "prediction": lambda: read(network, pixels[:, None], hardware)}


def images_a_second(version: str, device: str, rounds: int, clock: str) -> dict[str, float]:
    network = Network(NetworkSpec(backbone="covid-caps", neck="capsules"), 2)
    pixels = torch.randint(256, (BATCH, INPUT_SIZE, INPUT_SIZE), dtype=torch.uint8)
    jobs = {"plain": plain_jobs, "ours": our_jobs}[version]
    speeds = {}
    for name, job in jobs(network, pixels, torch.arange(BATCH) % 2, device).items():
        seconds = []
        for _ in range(1 + rounds):
            start = CLOCKS[clock]()
            job()
            seconds.append(CLOCKS[clock]() - start)
        speeds[name] = round(BATCH / statistics.median(seconds[1:]), 2)
    return speeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="processor: if it is busy")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--only", choices=["plain", "ours"], help="print one version's speeds")
    options = parser.parse_args()
    if options.only:
        print(
            json.dumps(images_a_second(options.only, options.device, options.rounds, options.clock))
        )
        return

    # Each has a process of its own, since the product also tunes the memory allocator.
    again = [sys.executable, "-m", "benchmarks.capsule_speed", *sys.argv[1:], "--only"]
    plain, ours = (json.loads(subprocess.check_output([*again, it])) for it in ("plain", "ours"))
    results = {
        "device": str(Hardware.choose(options.device)),
        "threads": torch.get_num_threads(),
        "clock": options.clock,
        "rounds": options.rounds,
        "torch": torch.__version__,
        "images_a_second": {"plain": plain, "ours": ours},
    }
    text = json.dumps(results, indent=2) + "\n"
    write_file(options.results / "capsule_speed.json", text, public=True)
    print("| Images a second | Plain float32 | cp3net | Times as fast |\n|---|---|---|---|")
    for job in plain:
        print(f"| {job} | {plain[job]:.1f} | {ours[job]:.1f} | {ours[job] / plain[job]:.1f} |")


if __name__ == "__main__":
    main()
