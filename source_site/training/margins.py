"""By how much a model gets a case right: what membership attacks read."""

import numpy as np
import torch
from torch import Tensor

from shared.compute.inference import read
from shared.metrics.arrays import Floats, Patients, numbered
from shared.networks.network import Network
from source_site.training.fitting import Examples, Indices


def margins(scores: Tensor, truth: Tensor) -> Floats:
    """The log-odds of each case's own class. Unlike a loss, it does not flatten out at zero."""
    others = scores.scatter(1, truth[:, None], -torch.inf).logsumexp(dim=1)
    return (scores.gather(1, truth[:, None])[:, 0] - others).double().numpy()


def margins_of(network: Network, examples: Examples, indices: Indices) -> Floats:
    """Averaged over the views that training shows."""
    each = (examples.rows.each(indices, view) for view in examples.views)
    scores = [read(network, rows, examples.hardware).scores for rows in each]
    return np.asarray(np.mean([margins(it, examples.truth[indices]) for it in scores], axis=0))


def patient_means(values: Floats, patients: Patients) -> Floats:
    owner = numbered(patients)
    return np.asarray(np.bincount(owner, values) / np.bincount(owner), np.float64)
