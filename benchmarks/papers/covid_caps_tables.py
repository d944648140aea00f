"""The COVID-CAPS paper's tables and ROC plot, from each test case's score."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.papers import published
from benchmarks.papers.covid_caps import MODELS, POSITIVE
from benchmarks.papers.markdown import table
from benchmarks.papers.results import Cell, matching
from shared.metrics.intervals import Assessment, assess
from shared.metrics.scores import roc_curve

_STYLES = (("#0072b2", "-"), ("#d55e00", "--"), ("#009e73", ":"))


def longest_runs(cells: list[Cell]) -> list[Cell]:
    """One a model, of the first seed. No score has a say."""
    runs = (matching(cells, model=model) for model in MODELS)
    return [min(it, key=lambda run: (run["seed"], -run["epochs"])) for it in runs if it]


def assessed(test: Cell) -> Assessment:
    log_odds, truth = np.array(test["log_odds"]), (np.array(test["labels"]) != POSITIVE).astype(int)
    # Ranks, since a CNN's probabilities round to 0 or 1.
    ranks = np.unique(log_odds, return_inverse=True)[1]
    shares = ranks / len(ranks)
    calls = (log_odds <= 0).astype(int)
    return assess(truth, np.c_[shares, 1 - shares], [POSITIVE, "other"], test["patients"], calls)


def headline(cells: list[Cell]) -> str:
    rows = []
    for run in longest_runs(cells):
        found = assessed(run["tests"][run["site"]])
        values, limits = found.scores.per_class[POSITIVE], found.intervals.per_class[POSITIVE]
        rates = [
            (found.scores.accuracy, found.intervals.accuracy),
            (values.sensitivity, limits.sensitivity),
            (values.specificity, limits.specificity),
        ]
        texts = [f"{100 * it:.1f} ({100 * low:.0f}–{100 * high:.0f})" for it, (low, high) in rates]
        model = run["model"]
        rows.append([published.TITLES[model], *texts, _auc(found), published.COVID_CAPS[model]])
    return table(["Model", "Accuracy", "Sensitivity", "Specificity", "AUC", "Paper"], rows)


def every_run(cells: list[Cell]) -> str:
    runs = sorted(cells, key=lambda it: (MODELS.index(it["model"]), it["seed"], it["epochs"]))
    sites = _sites(runs[0])
    return table(
        ["Model", "Seed", "Epochs", "Seconds", *(f"AUC, `{it}`" for it in sites)],
        (
            [published.TITLES[it["model"]], it["seed"], it["epochs"], round(it["seconds"])]
            + [_auc(assessed(it["tests"][site])) for site in sites]
            for it in runs
        ),
    )


def adapted(cells: list[Cell]) -> str:
    def scores(test: Cell) -> str:
        found = assessed(test).scores
        rates = f"{100 * found.accuracy:.1f} / {100 * found.balanced_accuracy:.1f}"
        return f"{rates} / {found.per_class[POSITIVE].auc:.3f}"

    return table(
        ["Site", "Epochs", "Unadapted", "Adapted", "Outcome", "Seconds"],
        (
            [
                f"`{it['target']}`",
                it["epochs"],
                scores(it["unadapted"]),
                scores(it["adapted"]),
                it["outcome"],
                round(it["seconds"]),
            ]
            for it in cells
        ),
    )


def false_positives(cells: list[Cell]) -> str:
    tests = {run["model"]: run["tests"][run["site"]] for run in longest_runs(cells)}
    totals = Counter(next(iter(tests.values()))["labels"])
    kinds, rows = sorted(totals.keys() - {POSITIVE}), []
    for model, test in tests.items():
        called = Counter(np.array(test["labels"])[np.array(test["log_odds"]) > 0].tolist())
        rows.append([published.TITLES[model], *(f"{called[it]} of {totals[it]}" for it in kinds)])
    paper = [published.FALSE_POSITIVES.get(it, "") for it in kinds]
    return table(["Called COVID", *kinds], [*rows, ["Paper: share of false positives", *paper]])


def draw_roc(cells: list[Cell], path: Path) -> None:
    runs = longest_runs(cells)
    sites = _sites(runs[0])
    figure = Figure(figsize=(3.4 * len(sites), 3.9), layout="constrained")
    panels = figure.subplots(1, len(sites), sharey=True, squeeze=False)[0]
    for axes, site in zip(panels, sites, strict=True):
        axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
        for run, (colour, line) in zip(runs, _STYLES, strict=False):
            test = run["tests"][site]
            positive = np.array(test["labels"]) == POSITIVE
            curve = roc_curve(positive, np.array(test["log_odds"]))
            axes.plot(*curve, line, color=colour, label=published.TITLES[run["model"]])
        axes.set_title(f"{site}: {positive.sum()} COVID, {(~positive).sum()} others", size=10)
        axes.set_xlabel("1 - specificity")
    panels[0].set_ylabel("Sensitivity")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def _sites(run: Cell) -> list[str]:
    return sorted(run["tests"], key=lambda it: (it != run["site"], it == run["pretraining"]))


def _auc(found: Assessment) -> str:
    low, high = found.intervals.per_class[POSITIVE].auc
    return f"{found.scores.per_class[POSITIVE].auc:.3f} ({low:.2f}–{high:.2f})"
