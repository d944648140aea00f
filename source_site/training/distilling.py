"""Self-distillation (Tang et al. 2022): score each patient as a model that never saw them did."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from shared.compute.inference import read
from shared.networks.network import Network
from source_site.training.fitting import Examples
from source_site.training.linear_map import spread_of
from source_site.training.validation import Split

_MOST_CASES = 3000
_RIDGE = 0.3


def distil(
    network: Network, without_fold: Mapping[int, Network], examples: Examples, parts: Split
) -> tuple[Tensor, Tensor]:
    """Return a linear map for `network`, and the standardised inputs that it was fitted on."""
    members = parts.members[:: -(-len(parts.members) // _MOST_CASES)]
    each = (rows for view in examples.views for rows in examples.rows.each(members, view))
    summaries = read(network, each, examples.hardware).summaries
    folds = np.tile(parts.folds[members], len(examples.views))
    wanted = torch.empty(len(summaries), network.classes)
    for fold, teacher in without_fold.items():
        own = torch.from_numpy(folds == fold)
        wanted[own] = read(teacher, summaries[own][:, None], examples.hardware).scores
    inputs = spread_of(network).standardised(summaries)
    return _ridge(inputs, wanted), inputs


def _ridge(inputs: Tensor, wanted: Tensor) -> Tensor:
    rows, width = inputs.shape
    centre, level = inputs.mean(dim=0), wanted.mean(dim=0)
    inputs, wanted = inputs - centre, wanted - level
    gram = inputs @ inputs.T if rows < width else inputs.T @ inputs
    gram.diagonal().add_(_RIDGE * width)
    if rows < width:
        weights = inputs.T @ torch.linalg.solve(gram, wanted)
    else:
        weights = torch.linalg.solve(gram, inputs.T @ wanted)
    return torch.column_stack([weights.T, level - centre @ weights])
