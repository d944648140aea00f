"""Kill each command at random moments, run it again, and compare with a run that was left alone."""

import hashlib
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.speed_tables import survival_table
from benchmarks.timing import Bench, command_line, parser_for, save
from shared.demo.phantoms import write_slices
from shared.imaging.isolation import worker_count

_LATE = 0.7


@dataclass(frozen=True)
class Job:
    words: tuple[object, ...]
    product: str
    """A pattern for the file that it makes."""


@dataclass(frozen=True)
class Trial:
    moment: float
    """As a share of an unharmed run."""
    same: bool
    stray: int
    cpu_seconds_again: float


def jobs(data: Path, steps: int) -> dict[str, Job]:
    whole = "--data", data, "--recipe", "shot", "--steps", steps, "--batch-size", 16
    return {
        "train": Job(
            ("source-site", "train", *whole, "--modality", "ct", "--backbone", "tiny"),
            "source/runs/*/model.safetensors",
        ),
        "export": Job(("source-site", "export"), "bundle.pt"),
        "adapt": Job(("target-site", "adapt", "--model", "bundle.pt", *whole), "adapted.pt"),
        "predict": Job(
            ("target-site", "predict", "--model", "adapted.pt", "--data", data), "predictions.csv"
        ),
    }


def product(bench: Bench, job: Job) -> str | None:
    """A hash of what the job made. A signature differs each time, so it is left out."""
    for path in bench.folder.glob(job.product):
        if path.suffix != ".pt":
            return hashlib.sha256(path.read_bytes()).hexdigest()
        with zipfile.ZipFile(path) as bundle:
            return hashlib.sha256(bundle.read("model.safetensors")).hexdigest()
    return None


def copy_of(bench: Bench, name: str) -> Bench:
    copy = Bench(bench.folder.with_name(name)).emptied()
    shutil.copytree(bench.folder, copy.folder, dirs_exist_ok=True)
    return copy


def trial(start: Bench, job: Job, expected: str | None, seconds: float, moment: float) -> Trial:
    """A kill that comes too late does not count, and is tried again sooner."""
    bench, quiet = copy_of(start, f"killed-{moment}"), subprocess.DEVNULL
    process = bench.start(command_line(*job.words), stdout=quiet, stderr=quiet, process_group=0)
    time.sleep(moment * seconds)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    if process.wait() == 0:
        shutil.rmtree(bench.folder)
        return trial(start, job, expected, 0.8 * seconds, moment)
    never_half_written = product(bench, job) in (None, expected)
    again = bench.run(*job.words)
    bench.run(job.words[0], "log")
    same = never_half_written and product(bench, job) == expected
    stray = len(list(bench.folder.rglob("*.part")))
    shutil.rmtree(bench.folder)
    return Trial(moment, same, stray, again.cpu_seconds)


def survive(work: Path, kills: int, images: int, steps: int, at_once: int = 1) -> dict[str, dict]:
    """The moments fall after start-up, when a command has begun to write."""
    start, chance, results = Bench(work / "start").emptied(), random.Random(0), {}
    write_slices(Bench(work / "data").emptied().folder, images=images, seed=0)
    for name, job in jobs(work / "data", steps).items():
        unharmed = copy_of(start, f"after-{name}")
        whole = unharmed.run(*job.words)
        seconds, expected = whole.seconds, product(unharmed, job)
        idle = min(0.5, start.time([sys.executable, "-c", "import torch"]).seconds / seconds)
        moments = [idle + (1 - idle) * (at + chance.random()) / kills for at in range(kills)]
        with ThreadPoolExecutor(at_once) as pool:
            trials = list(pool.map(partial(trial, start, job, expected, seconds), moments))
        late = [it for it in trials if it.moment > _LATE] or trials
        again = statistics.median(it.cpu_seconds_again for it in late)
        results[name] = {
            "kills": kills,
            "same": sum(it.same for it in trials),
            "stray": sum(it.stray for it in trials),
            "late_share": round(again / whole.cpu_seconds, 2),
        }
        print(name, results[name], file=sys.stderr, flush=True)
        start = unharmed
        if name == "export":
            start.trust(Path("bundle.pt"))
    return results


def main() -> None:
    parser = parser_for(__doc__, "survival")
    parser.add_argument("--kills", type=int, default=13, help="of each command")
    parser.add_argument("--images", type=int, default=100)
    parser.add_argument("--steps", type=int, default=80)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    at_once = max(1, worker_count() * 3 // 4)
    commands = survive(options.work, options.kills, options.images, options.steps, at_once)
    results = {"images": options.images, "steps": options.steps, "commands": commands}
    save(options.results / "survival.json", results)
    print(survival_table(results))
    sys.exit(any(it["same"] < it["kills"] or it["stray"] for it in commands.values()))


if __name__ == "__main__":
    main()
