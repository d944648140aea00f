"""Rewrite the tables and the ROC plot of docs/experiments.md from the saved results."""

import argparse
from pathlib import Path

from benchmarks.papers import covid_caps_tables as capsules
from benchmarks.papers import cp3net_tables as cp3net
from benchmarks.papers import table2, table3, table4
from benchmarks.papers.markdown import filled
from benchmarks.papers.results import BENCHMARKS, load
from benchmarks.sites import CT_TASKS, SIX_TASKS
from shared.storage.files import write_file

PAGE = BENCHMARKS.parent / "docs" / "experiments.md"
ROC = "images/covid-caps-roc.png"


def tables(results: Path) -> dict[str, str]:
    adaptation, runs = load(results, "adaptation"), load(results, "covid_caps")
    adapted = load(results, "covid_caps_adapted")
    methods = [*table3.METHODS]
    methods.insert(methods.index("default"), "default-unadapted")

    def compared(methods, tasks) -> str:
        return cp3net.for_each_budget(adaptation, lambda it: cp3net.accuracies(it, methods, tasks))

    return {
        "sites": cp3net.sites(load(results, "table1")),
        "networks": cp3net.networks(load(results, "table1")),
        "table2": cp3net.accuracies(load(results, "table2"), table2.CLASSIFIERS, SIX_TASKS),
        "table3": compared(methods, SIX_TASKS),
        "table3-ct": compared(methods, CT_TASKS),
        "against-the-best": cp3net.for_each_budget(adaptation, cp3net.against_the_best),
        "table4": compared(table4.METHODS, SIX_TASKS),
        "whole": cp3net.whole(load(results, "whole")),
        "covid-caps": runs and capsules.headline(runs),
        "covid-caps-runs": runs and capsules.every_run(runs),
        "covid-caps-adapted": adapted and capsules.adapted(adapted),
        "roc": runs and f"![ROC curves for COVID against the rest, at each site]({ROC})",
        "false-positives": runs and capsules.false_positives(runs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=BENCHMARKS / "results")
    parser.add_argument("--page", type=Path, default=PAGE)
    options = parser.parse_args()
    parts, page = tables(options.results), options.page
    write_file(page, filled(page.read_text(encoding="utf-8"), parts), public=True)
    if runs := load(options.results, "covid_caps"):
        capsules.draw_roc(runs, page.parent / ROC)
    print("\n\n".join(filter(None, parts.values())))


if __name__ == "__main__":
    main()
