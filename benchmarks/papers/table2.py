"""CP3Net's Table 2: classical classifiers, trained at the source and not adapted.

The paper does not say what they read. Here it is the pixels, averaged down to 32 by 32.
"""

from functools import cache, partial

import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from torch.nn import functional

from benchmarks.papers.encoded import Reader
from benchmarks.papers.results import Cell, Table, command
from benchmarks.papers.scoring import confusion
from benchmarks.sites import SIX_TASKS, Task, modality_of

SIDE = 32
CLASSIFIERS = {
    "svm": lambda seed: SVC(),
    "naive-bayes": lambda seed: GaussianNB(),
    "random-forest": lambda seed: RandomForestClassifier(random_state=seed),
    # A class's covariance needs more cases than axes, and b has 23 of COVID.
    "qda": lambda seed: make_pipeline(PCA(16, random_state=seed), QuadraticDiscriminantAnalysis()),
    "adaboost": lambda seed: AdaBoostClassifier(random_state=seed),
}


def main() -> None:
    parser = command(__doc__)
    parser.add_argument("--tasks", nargs="+", type=Task.parse, default=SIX_TASKS, metavar="FROM:TO")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    @cache
    def examples(name: str):
        with Reader(options.work) as reader:
            site = reader.site(options.sites / name, modality_of(name))
            small = [functional.adaptive_avg_pool2d(it / 255, SIDE) for it in site.rows.each()]
        return torch.cat(small).flatten(1).double().numpy(), site.truth.numpy(), site.classes

    @cache
    def fitted(method: str, source: str, seed: int):
        return CLASSIFIERS[method](seed).fit(*examples(source)[:2])

    def measure(method: str, task: Task, seed: int) -> Cell:
        pixels, truth, classes = examples(task.target)
        predicted = fitted(method, task.source, seed).predict(pixels)
        return {"confusion": confusion(truth, predicted, classes)}

    Table("table2", options).fill(
        ({"method": method, **task._asdict(), "seed": seed}, partial(measure, method, task, seed))
        for seed in range(options.seeds)
        for task in options.tasks
        for method in CLASSIFIERS
    )


if __name__ == "__main__":
    main()
