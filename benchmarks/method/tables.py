"""The tables of docs/accuracy.md: `python -m benchmarks.method.tables` rewrites them."""

import json
import re
from collections import defaultdict

import numpy as np

from benchmarks.method.tasks import MISFITS, NINE
from benchmarks.timing import HERE, markdown

_SIX = [str(task) for task in NINE[:6]]
_NINE = [str(task) for task in NINE]


def render(results: dict) -> str:
    return "\n\n".join(tables(results).values())


def tables(results: dict) -> dict[str, str]:
    return {part: _TABLES[part](results[part]) for part in _TABLES if part in results}


def _by_task(cells: list[dict]) -> dict[str, list[dict]]:
    runs = defaultdict(list)
    for cell in cells:
        for task, run in cell.items():
            runs[task].append(run)
    return runs


def _mean(runs: list[dict], key: str) -> np.ndarray:
    return np.mean([run[key] for run in runs], axis=0)


def _pair(values: np.ndarray, sign: str = "") -> str:
    return " / ".join(f"{value:{sign}.1f}" for value in values)


def _change(runs: list[dict]) -> list[str]:
    before, after = _mean(runs, "before"), _mean(runs, "after")
    return [_pair(before), _pair(after), _pair(after - before, "+")]


def _pooled(runs: dict[str, list[dict]], tasks: list[str]) -> list[dict]:
    return [{key: _mean(runs[it], key) for key in ("before", "after")} for it in tasks]


def _tasks(cells: dict) -> str:
    runs, rows = _by_task(list(cells.values())), []
    for task in [*_NINE, *map(str, MISFITS)]:
        if found := runs.get(task):
            interval = "–".join(f"{end:.0f}" for end in _mean(found, "interval"))
            rows.append(
                [task, len(found), *_change(found), interval, f"{_mean(found, 'review'):.1f}%"]
            )
    for name, tasks in (("**The six among a, b, c**", _SIX), ("**The first nine**", _NINE)):
        if all(task in runs for task in tasks):
            rows.append([name, "", *_change(_pooled(runs, tasks)), "", ""])
    header = [
        "Task",
        "Seeds",
        "Unadapted",
        "Adapted",
        "Change",
        "95% interval, balanced",
        "`review`",
    ]
    return markdown(header, rows)


def _mixes(cells: dict) -> str:
    rows = [
        [
            mix,
            *_change(runs),
            f"{min(min(np.subtract(run['after'], run['before'])) for run in runs):+.1f}",
            sum(run["outcome"] != "adapted" for run in runs),
            sum(run["unfit"] for run in runs),
        ]
        for mix, runs in sorted(cells.items())
    ]
    header = ["Site", "Unadapted", "Adapted", "Change", "Worst draw", "Kept as it was", "Unfit"]
    return markdown(header, rows)


def _labels(cells: dict) -> str:
    rows = [
        [
            task,
            f"{_mean(runs, 'after')[1]:.1f}",
            f"{_mean(runs, 'estimate'):.1f}",
            f"{_mean(runs, 'lifted'):.0f}%",
        ]
        for task, runs in _by_task(list(cells.values())).items()
    ]
    return markdown(
        ["Task", "Balanced accuracy", "`adapt`'s own estimate", "`review` lifted"], rows
    )


def _ablation(cells: dict) -> str:
    from benchmarks.method.trials import VARIANTS

    rows = []
    for variant in VARIANTS:
        seeds = [cell for name, cell in cells.items() if name.startswith(f"{variant}|")]
        if runs := _by_task(seeds):
            six = _pooled(runs, _SIX)
            rest = [f"{_mean(runs[it], 'after')[1]:.1f}" if it in runs else "" for it in _NINE[6:]]
            rows.append([variant, len(seeds), *_change(six)[:2], *rest])
    return markdown(["Recipe", "Seeds", "Six tasks, unadapted", "Six tasks", *_NINE[6:]], rows)


def _shifts(cells: dict) -> str:
    rows = [[name, *_change([it])[:2], f"{it['review']:.0f}%"] for name, it in cells.items()]
    return markdown(["Shift", "Unadapted", "Adapted", "`review`"], rows)


def _studies(cells: dict) -> str:
    header = ["Network", "Telling slices", "Slices averaged", "Averaged, best threshold"]
    return markdown(
        header, [[name, *(f"{v:.1f}" for v in it.values())] for name, it in cells.items()]
    )


_TABLES = {
    "tasks": _tasks,
    "mixes": _mixes,
    "labels": _labels,
    "ablation": _ablation,
    "shifts": _shifts,
    "studies": _studies,
}

if __name__ == "__main__":
    page = HERE.parent / "docs" / "accuracy.md"
    text = page.read_text()
    for part, table in tables(json.loads((HERE / "results" / "method.json").read_text())).items():
        pattern = f"(<!-- {part} -->\n).*?(<!-- end -->)"
        text = re.sub(pattern, lambda it, table=table: f"{it[1]}{table}\n{it[2]}", text, flags=re.S)
    page.write_text(text)
