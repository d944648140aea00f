"""Kill each command at random moments, run it again, and compare with a run that was left alone."""

import hashlib
import os
import random
import shutil
import signal
import statistics
import sys
import time
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from benchmarks.speed_tables import survival_table
from benchmarks.timing import PROGRAMS, Bench, parser_for, save
from shared.demo.phantoms import write_slices

_LATE = 0.7
_PRELOADED = (
    "source_site.training",
    "source_site.export",
    "target_site.adaptation",
    "target_site.prediction",
)


@dataclass(frozen=True)
class Job:
    words: tuple[object, ...]
    product: str
    """A pattern for the file that it makes."""


@dataclass(frozen=True)
class Trial:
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


def begin(bench: Bench, program: str, *arguments: object) -> int:
    """Fork a command from this process, so that no kill is wasted on importing libraries."""
    if child := os.fork():
        return child
    code = 1
    try:
        os.setsid()
        os.chdir(bench.folder)
        os.environ.update(bench.environment)
        log = os.open("errors.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        for stream in (1, 2):
            os.dup2(log, stream)
        sys.argv = [program, *map(str, arguments)]
        import_module(PROGRAMS[program]).main()
    except SystemExit as stop:
        code = int(stop.code or 0)
    finally:
        os._exit(code)


def run(bench: Bench, *words: object) -> float:
    """Return the processor seconds that it took."""
    _, status, usage = os.wait4(begin(bench, *words), 0)
    if status:
        raise SystemExit(f"{words} failed:\n{(bench.folder / 'errors.txt').read_text()}")
    return usage.ru_utime + usage.ru_stime


def trial(start: Bench, job: Job, expected: str | None, delay: float) -> Trial:
    """A kill that comes too late does not count, and is tried again sooner."""
    while True:
        bench = copy_of(start, "killed")
        child = begin(bench, *job.words)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        if os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            break
        delay *= 0.85
    never_half_written = product(bench, job) in (None, expected)
    again = run(bench, *job.words)
    run(bench, job.words[0], "log")
    same = never_half_written and product(bench, job) == expected
    return Trial(same, len(list(bench.folder.rglob("*.part"))), again)


def survive(work: Path, kills: int, images: int, steps: int) -> dict[str, dict]:
    """One kill falls at random in each equal part of a command's time."""
    start, chance, results = Bench(work / "start").emptied(), random.Random(0), {}
    write_slices(Bench(work / "data").emptied().folder, images=images, seed=0)
    for name, job in jobs(work / "data", steps).items():
        unharmed, started = copy_of(start, f"after-{name}"), time.monotonic()
        whole = run(unharmed, *job.words)
        seconds, expected = time.monotonic() - started, product(unharmed, job)
        delays = [seconds * (at + chance.random()) / kills for at in range(kills)]
        trials = [trial(start, job, expected, delay) for delay in delays]
        late = statistics.median(it.cpu_seconds_again for it in trials[int(_LATE * kills) :])
        results[name] = {
            "kills": kills,
            "same": sum(it.same for it in trials),
            "stray": sum(it.stray for it in trials),
            "late_share": round(late / whole, 2),
        }
        print(name, results[name], file=sys.stderr, flush=True)
        start = unharmed
        if name == "export":
            start.trust(Path("bundle.pt"))
    return results


def main() -> None:
    parser = parser_for(__doc__, "survival")
    parser.add_argument("--kills", type=int, default=13, help="of each command")
    parser.add_argument("--images", type=int, default=60)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    for library in _PRELOADED:
        import_module(library)
    commands = survive(options.work, options.kills, options.images, options.steps)
    results = {"images": options.images, "steps": options.steps, "commands": commands}
    save(options.results / "survival.json", results)
    print(survival_table(results))
    sys.exit(any(it["same"] < it["kills"] or it["stray"] for it in commands.values()))


if __name__ == "__main__":
    main()
