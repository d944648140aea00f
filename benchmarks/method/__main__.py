"""Measure the default recipe: `python -m benchmarks.method`. It resumes where it stopped."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from benchmarks.method import shifts, studies, tasks, trials
from benchmarks.method.draws import MIXES
from benchmarks.method.tables import render
from benchmarks.method.workbench import Workbench
from benchmarks.papers.results import claim, lock
from benchmarks.sites import DEFAULT_SITES
from benchmarks.timing import absolute, parser_for, save

PARTS = ("tasks", "mixes", "labels", "ablation", "shifts", "studies")


def main() -> None:
    parser = parser_for(__doc__ or "", "method")
    parser.add_argument("--sites", type=absolute, default=DEFAULT_SITES, metavar="DIR")
    parser.add_argument("--cache", type=absolute, metavar="DIR", help="share encoded scans")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--skip", nargs="*", default=[], help="cells whose name holds this")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    shared_cache, path = options.cache or options.work / "cache", options.results / "method.json"
    shared_cache.mkdir(parents=True, exist_ok=True)
    options.work.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=options.work))
    bench = cache(lambda: Workbench(options.sites, scratch, options.device, shared_cache))

    def cells(part: str) -> Iterator[tuple[str, Callable[[], object]]]:
        seeds = range(options.seeds)
        if part == "tasks":
            run = partial(tasks.run_tasks, options.sites, scratch, shared_cache, options.device)
            for seed in seeds:
                yield from ((f"{it}|{seed}", partial(run, it, seed)) for it in tasks.SOURCES)
        elif part == "mixes":
            yield from ((it, partial(trials.try_mix, bench(), it, len(seeds))) for it in MIXES)
        elif part == "labels":
            yield from ((str(it), partial(trials.spend_labels, bench(), it)) for it in seeds)
        elif part == "ablation":
            for seed in seeds:
                for name in trials.VARIANTS:
                    yield f"{name}|{seed}", partial(trials.ablate, bench(), name, seed)
        elif part == "shifts":
            yield from ((it, partial(shifts.try_shift, bench(), it)) for it in shifts.SHIFTS)
        else:
            for name in ("tiny", "dinov2-small"):
                yield name, partial(studies.try_studies, bench(), name)

    def results() -> dict:
        with lock(options.work, "method"):
            return json.loads(path.read_text()) if path.exists() else {}

    # Copies of this command share the work.
    for part in options.only:
        for name, measure in cells(part):
            with claim(options.work, f"{part} {name}") as mine:
                if (
                    not mine
                    or name in results().get(part, {})
                    or any(it in name for it in options.skip)
                ):
                    continue
                found = json.loads(
                    json.dumps(measure()), parse_float=lambda it: round(float(it), 2)
                )
                with lock(options.work, "method"):
                    known = json.loads(path.read_text()) if path.exists() else {}
                    save(path, known | {part: known.get(part, {}) | {name: found}})
    shutil.rmtree(scratch)
    print(render(results()))


if __name__ == "__main__":
    main()
