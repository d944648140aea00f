"""Every task through the commands, adapting on a copy of the target that holds no label."""

import json
from pathlib import Path

from benchmarks.sites import (
    ADULT_TASK,
    CT_TASKS,
    SHIFTED_TASK,
    SIX_TASKS,
    Task,
    modality_of,
    unlabelled_copy,
)
from benchmarks.timing import Bench

NINE = (*SIX_TASKS, SHIFTED_TASK, *CT_TASKS[:2])
MISFITS = (Task("xray/a", "xray/adult"), ADULT_TASK, *CT_TASKS[2:])
SOURCES = tuple(dict.fromkeys(task.source for task in NINE + MISFITS))


def run_tasks(sites: Path, work: Path, cache: Path, device: str, source: str, seed: int) -> dict:
    bench = Bench(work / f"{source.replace('/', '-')}-{seed}", device).emptied()
    for role in ("source", "target"):
        (bench.folder / role).mkdir()
        (bench.folder / role / "cache").symlink_to(cache)
    options = ("--seed", seed, "--device", device)
    bench.run(
        "source-site",
        "train",
        "--data",
        sites / source,
        "--modality",
        modality_of(source),
        *options,
    )
    bench.run("source-site", "export")
    bench.trust(Path("bundle.pt"))
    found = {}
    for task in (it for it in NINE + MISFITS if it.source == source):
        target = sites / task.target
        blind = unlabelled_copy(target, bench.folder / "blind")
        said = bench.run("target-site", "adapt", "--model", "bundle.pt", "--data", blind, *options)
        line = ("evaluate", "--model", "adapted.pt", "--data", target, "--device", device, "--json")
        scores = json.loads(bench.run("target-site", *line).output)
        found[str(task)] = {
            "before": _percent(scores["source"]["accuracy"], scores["source"]["balanced_accuracy"]),
            "after": _percent(scores["accuracy"], scores["balanced_accuracy"]),
            "interval": _percent(*scores["intervals"]["balanced_accuracy"]),
            "review": _percent(scores["counts"]["review"] / scores["cases"])[0],
            "verdict": said.output.splitlines()[0],
        }
    bench.emptied()
    return found


def _percent(*shares: float) -> list[float]:
    return [round(100 * share, 2) for share in shares]
