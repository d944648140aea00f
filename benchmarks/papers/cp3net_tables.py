"""The CP3Net paper's tables, from their cells."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from benchmarks.papers import published
from benchmarks.papers.baselines import BASELINES
from benchmarks.papers.markdown import table
from benchmarks.papers.results import Cell, matching
from benchmarks.papers.scoring import accuracy, balanced_accuracy
from benchmarks.sites import SIX_TASKS, Task

ADAPTATION_METHODS = (*BASELINES, "shot", "cp3net")

_BUDGET = ("backbone", "cut", "steps")


def sites(cells: list[Cell]) -> str:
    def row(cell: Cell) -> list[str]:
        counts = " / ".join(f"{count:,}" for count in cell["counts"].values())
        paper = published.SITES.get(cell["site"])
        return [
            f"`{cell['site']}`",
            counts,
            f"{cell['patients']:,}",
            f"{cell['mean']:.3f} ± {cell['deviation']:.3f}",
            *([paper[0], f"{paper[1]:.3f} ± {paper[2]:.3f}"] if paper else ["", ""]),
        ]

    header = ["Site", "Images", "Patients", "Grey level", "Paper: images", "Paper: grey level"]
    return table(header, (row(it) for it in cells if "site" in it))


def networks(cells: list[Cell]) -> str:
    return table(
        ["Network", "Parameters", "With running statistics", "G multiply-adds", "Paper"],
        (
            [
                f"`{it['network']}`",
                f"{it['parameters']:,}",
                f"{it['values']:,}",
                f"{it['multiply_adds'] / 1e9:.3f}",
                published.NETWORKS.get(it["network"], ""),
            ]
            for it in cells
            if "network" in it
        ),
    )


def results_of(
    cells: list[Cell], method: str, tasks: Sequence[Task], measure: Callable[..., float]
) -> NDArray[np.float64]:
    """Shaped (seeds, tasks), for the seeds that have finished every task."""
    name, field = (
        ("default", "unadapted") if method == "default-unadapted" else (method, "confusion")
    )
    found = {
        (it["source"], it["target"], it["seed"]): measure(it[field])
        for it in matching(cells, method=name)
    }
    pairs = [(it.target, it.target) if method == "target-only" else it for it in tasks]
    seeds = sorted({seed for *_, seed in found})
    rows = [[found.get((*pair, seed)) for pair in pairs] for seed in seeds]
    return np.array([row for row in rows if None not in row]).reshape(-1, len(tasks))


def accuracies(cells: list[Cell], methods: Sequence[str], tasks: Sequence[Task]) -> str:
    """The paper's figures are in brackets."""
    rows = []
    for method in methods:
        values = results_of(cells, method, tasks, accuracy)
        if not len(values):
            continue
        means = values.mean(axis=1)
        texts = [f"{it:.1f}" for it in (*values.mean(axis=0), means.mean())]
        if tasks == SIX_TASKS and (paper := published.ACCURACIES.get(method)):
            beside = zip(texts, (*paper, np.mean(paper)), strict=True)
            texts = [f"{ours} ({theirs:.1f})" for ours, theirs in beside]
        balanced = results_of(cells, method, tasks, balanced_accuracy).mean()
        seeds = f"{len(means)}: {means.min():.1f}–{means.max():.1f}" if len(means) > 1 else "1"
        rows.append([published.TITLES[method], *texts, f"{balanced:.1f}", seeds])
    header = ["Method", *map(str, tasks), "Mean", "Balanced", "Seeds: range of the mean"]
    return table(header, rows)


def for_each_budget(cells: list[Cell], render: Callable[[list[Cell]], str]) -> str:
    parts = []
    for budget in sorted({tuple(it[name] for name in _BUDGET) for it in cells}):
        if text := render(matching(cells, **dict(zip(_BUDGET, budget, strict=True)))):
            parts.append("**`{}`, {}, {:,} steps a stage**\n\n".format(*budget) + text)
    return "\n\n".join(parts)


def against_the_best(cells: list[Cell]) -> str:
    """Our default's mean error on the six tasks, against the best published method's."""
    rows = []
    for title, measure in (("Error", accuracy), ("Balanced error", balanced_accuracy)):
        found = {it: results_of(cells, it, SIX_TASKS, measure) for it in published.TITLES}
        errors = {method: 100 - values.mean() for method, values in found.items() if len(values)}
        rivals = [it for it in ADAPTATION_METHODS if it in errors]
        if "default" not in errors or not rivals:
            return ""
        best, ours = min(rivals, key=errors.__getitem__), errors["default"]
        rival = f"{errors[best]:.1f} ({published.TITLES[best]})"
        rows.append([title, f"{ours:.1f}", rival, f"{ours / errors[best]:.2f}"])
    return table(["Mean of the six tasks, %", "Our default", "Best published", "Ratio"], rows)


def whole(cells: list[Cell]) -> str:
    def both(matrix: list[list[int]]) -> str:
        return f"{accuracy(matrix):.1f} / {balanced_accuracy(matrix):.1f}"

    def called(matrix: list[list[int]], axis: int) -> str:
        return " / ".join(map(str, np.sum(matrix, axis=axis)))

    return table(
        [
            "Task",
            "Steps a stage",
            "Unadapted",
            "Adapted",
            "Called, once adapted",
            "True",
            "Seconds",
        ],
        (
            [
                Task(it["source"], it["target"]),
                f"{it['steps']:,}",
                both(it["unadapted"]),
                both(it["confusion"]),
                called(it["confusion"], 0),
                called(it["confusion"], 1),
                round(it["seconds"]),
            ]
            for it in sorted(cells, key=lambda it: it["steps"])
        ),
    )
