"""Whole CT studies: unseen phantoms whose lesions lie on under a fifth of the slices."""

import numpy as np
import torch

from benchmarks.method.workbench import Workbench, accuracies
from shared.compute.inference import read, slice_scores
from shared.demo.phantoms import write_site
from source_site.recipes import source_recipe

TRAINING_STUDIES, UNSEEN_STUDIES = 120, 200


def try_studies(bench: Workbench, backbone: str) -> dict:
    seen, unseen = (bench.work / f"{name}-{backbone}" / "ct" for name in ("seen", "unseen"))
    write_site(seen, scanner="a", studies=TRAINING_STUDIES, seed=101)
    phantoms = write_site(unseen, scanner="a", studies=UNSEEN_STUDIES, seed=102)
    model = bench.model(str(seen), 0, source_recipe("default", backbone))
    rows = bench.site(str(unseen), model, {it.uid: it.label for it in phantoms}).rows()
    truth = bench.site(str(unseen), model).truth
    network, hardware = model.network, bench.hardware
    averaged = [slice_scores(network, it, hardware).mean(dim=0) for it in rows.each()]
    margins = torch.stack(averaged).diff().flatten().numpy()
    # Averaging is given the best threshold there is, which only hindsight could choose.
    best = max(
        np.mean([np.mean(margins[truth == 0] <= t), np.mean(margins[truth == 1] > t)])
        for t in margins
    )
    return {
        "telling": accuracies(truth, read(network, rows.each(), hardware).scores.log_softmax(1))[1],
        "averaged": accuracies(truth, torch.stack(averaged).log_softmax(1))[1],
        "averaged_at_best": 100 * float(best),
    }
