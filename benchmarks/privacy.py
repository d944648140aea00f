"""Membership attacks on the default recipe, and accuracy under differential privacy."""

import json
import shutil

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.method.workbench import accuracies
from benchmarks.papers.product import move_in
from benchmarks.sites import (
    DEFAULT_SITES,
    PAPER_SITES,
    Task,
    labels_of,
    modality_of,
    unlabelled_copy,
)
from benchmarks.timing import absolute, machine, markdown, parser_for, save
from shared.keys.keyring import pin
from source_site.export import export
from source_site.privacy.leakage import measure_leakage
from source_site.recipes import source_recipe
from source_site.training import train
from source_site.training.margins import patient_means
from target_site.adaptation import adapt

TASK = Task("xray/c", "xray/b")
_RIDGES = 10.0 ** np.arange(-1, 6)


def solving_attacks(run):
    """AUCs of solving the exported mean, and the weights, for the scans that they are sums of.

    Each takes the best of several ridges, which flatters the attacker a little.
    """
    evidence, tensors = run.evidence(), run.tensors()
    if "other-scanner" not in evidence or "aggregate.mean" not in tensors:
        return {}
    cases = [run.record.cases[index] for index in evidence["cases"]]
    patients, truth = [it.patient for it in cases], np.array([it.label for it in cases])
    member = patient_means(evidence["member"], patients) > 0
    views = np.array([evidence["plain"], evidence["other-scanner"]], float)

    def best_auc(scans, sums, score):
        sizes, axes = np.linalg.eigh(scans @ scans.T)
        shares = (axes / (sizes + ridge) @ (axes.T @ scans @ sums) for ridge in _RIDGES)
        return round(
            max(roc_auc_score(member, patient_means(score(it), patients)) for it in shares), 3
        )

    centre, scale = views.mean(axis=(0, 1)), views.std(axis=(0, 1)) + 1e-3
    moved = (tensors["aggregate.mean"] - centre) / scale
    head = tensors["head.direction"] / np.linalg.norm(tensors["head.direction"], axis=1)[:, None]
    weights = tensors["head.magnitude"] * head @ tensors["neck.linear.weight"]
    inputs = np.concatenate((views - centre) / tensors["neck.scale"])
    weights = (weights - weights.mean(axis=0)).T

    def own_class(shares):
        return shares.reshape(2, len(truth), -1).sum(axis=0)[np.arange(len(truth)), truth]

    def any_class(shares):
        return np.square(shares.reshape(2, len(truth), -1)).sum(axis=(0, 2))

    return {
        "mean": best_auc((views.mean(axis=0) - centre) / scale, moved, lambda it: it),
        "weights": max(best_auc(inputs, weights, it) for it in (own_class, any_class)),
    }


def attacks(options, site, backbone, seed):
    recipe = source_recipe("default", backbone)
    if options.no_blur:
        recipe = recipe.model_copy(update={"blur": 0})
    home = move_in("source", options.work / "source", options.cache)
    run = train(options.sites / site, modality=modality_of(site), recipe=recipe, seed=seed).run
    leakage = measure_leakage(home, run)
    return leakage.model_dump() | {
        "stopped": leakage.is_clear,
        "solved": solving_attacks(run) if run.record.evidence else {},
    }


def transfer(options, epsilon, seed):
    """Train, export and adapt. An `epsilon` of 0 stands for the default recipe."""
    work = options.work / "transfer"
    shutil.rmtree(work, ignore_errors=True)
    move_in("source", work / "source", options.cache)
    train(options.sites / TASK.source, modality="xray", epsilon=epsilon or None, seed=seed)
    sent = export(out=work / "bundle.pt")
    pin(move_in("target", work / "target", options.cache), sent.key_path, sent.bundle.signer)
    scans = unlabelled_copy(options.sites / TASK.target, work / "scans")
    adapted = adapt(sent.path, scans, None, seed=seed)
    labels, classes = labels_of(options.sites / TASK.target), sent.bundle.manifest.classes
    truth = np.array([classes.index(labels[case.id]) for case in adapted.cases])
    return {
        "unadapted": accuracies(truth, adapted.source_log_probabilities),
        "adapted": accuracies(truth, adapted.log_probabilities),
        "outcome": adapted.findings.outcome,
        "attack": max(attack.auc.value for attack in sent.leakage.attacks),
    }


def attack_table(results):
    def interval(rate, form):
        return f"{rate['value']:{form}} ({rate['low']:{form}}–{rate['high']:{form}})"

    rows = []
    for name, runs in results.items():
        first, cells = runs[0], []
        for attack in first["attacks"]:
            found = interval(attack["true_positive_rate"], ".0%")
            cells += [
                interval(attack["auc"], ".2f"),
                f"{found} at {attack['false_positive_rate']:.0%}",
            ]
        solved = [
            f"{first['solved'][it]:.2f}" if first["solved"] else "–" for it in ("mean", "weights")
        ]
        stopped = f"{sum(run['stopped'] for run in runs)} of {len(runs)}"
        cells = [*cells, *["–"] * 4][:4]
        rows.append([name, first["held_out"] or "too few", *cells, *solved, stopped])
    columns = [
        "Loss AUC",
        "TPR",
        "Reference AUC",
        "TPR",
        "Solving the mean",
        "The weights",
        "Seeds stopped",
    ]
    return markdown(["Run (seed 0)", "Held out", *columns], rows)


def accuracy_table(results):
    rows = []
    for name, runs in results.items():
        before, after = (np.array([run[it] for run in runs]) for it in ("unadapted", "adapted"))
        means = [" / ".join(f"{it:.1f}" for it in each.mean(axis=0)) for each in (before, after)]
        extremes = f"{after[:, 1].min():.1f}–{after[:, 1].max():.1f}"
        adapted = f"{sum(run['outcome'] == 'adapted' for run in runs)} of {len(runs)}"
        rows.append(
            [name, *means, extremes, adapted, f"{np.mean([it['attack'] for it in runs]):.2f}"]
        )
    columns = ["Unadapted", "After `adapt`", "Its range, balanced", "Runs adapted", "Attack AUC"]
    return markdown([f"{TASK}, accuracy / balanced", *columns], rows)


def main():
    parser = parser_for(__doc__, "privacy")
    parser.add_argument("--sites", type=absolute, default=DEFAULT_SITES)
    parser.add_argument("--cache", type=absolute, help="a cache folder to share with other runs")
    parser.add_argument("--attack", nargs="*", default=PAPER_SITES, metavar="SITE")
    parser.add_argument("--backbones", nargs="+", default=["dinov2-small"])
    parser.add_argument("--no-blur", action="store_true", help="attack without the default's noise")
    parser.add_argument("--epsilons", nargs="*", type=float, default=[0, 8, 3, 1], help="0 is none")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    options.cache = options.cache or options.work / "cache"

    path, seeds = options.results / "privacy.json", range(options.runs)
    results = json.loads(path.read_text()) if path.exists() else {"attacks": {}, "accuracy": {}}
    results["machine"] = machine()
    for backbone in options.backbones:
        for site in options.attack:
            name = f"{site}, {backbone}{', no noise' * options.no_blur}"
            results["attacks"][name] = [attacks(options, site, backbone, seed) for seed in seeds]
            save(path, results)
    for epsilon in options.epsilons:
        name = f"ε = {epsilon:g}" if epsilon else "default"
        results["accuracy"][name] = [transfer(options, epsilon, seed) for seed in seeds]
        save(path, results)
    print(attack_table(results["attacks"]), accuracy_table(results["accuracy"]), sep="\n\n")


if __name__ == "__main__":
    main()
