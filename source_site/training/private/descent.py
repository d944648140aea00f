"""DP-SGD (Abadi et al. 2016) under Opacus, where a row of a batch is one patient.

Neck and head are both linear, so only their product is trained: noise goes nowhere else.
"""

import math
import warnings

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from shared.bundle.privacy import Mechanism
from shared.compute.inference import case_means, select, telling_slices
from shared.compute.likeness import Spread
from shared.console.progress import progress
from shared.networks.network import Network
from source_site.privacy.noise import poisson_sample, with_noise
from source_site.training.fitting import Examples, Indices

_CLIP = 0.3
_RATE = 2 / _CLIP
_BIAS_INPUT = 0.3
_MOST_CASES_OF_A_PATIENT = 4
_PATIENTS_AT_ONCE = 64


class _SecureOptimiser(DPOptimizer):  # type: ignore[misc]
    """Opacus would draw its noise from torch's generator, whose seed can be searched for."""

    def add_noise(self) -> None:
        for it in self.params:
            it.grad = with_noise(it.summed_grad, self.noise_multiplier * self.max_grad_norm)


def descend(
    network: Network,
    examples: Examples,
    patients: list[Indices],
    spread: Spread,
    counts: Tensor,
    mechanism: Mechanism,
    start: Tensor | None = None,
) -> tuple[Tensor, list[float]]:
    """Return a row of weights for each class, with its bias last, and each step's loss.

    `spread` and `counts`, the patients in each class, must be public or paid for.
    """
    steps, width = mechanism.steps, len(spread.mean)
    units = torch.cat([torch.full([width], width**-0.5), torch.tensor([_BIAS_INPUT])])
    linear = nn.utils.skip_init(nn.Linear, width + 1, network.classes, bias=False)
    linear.weight.data = torch.zeros_like(linear.weight) if start is None else start / units
    model = GradSampleModule(linear, loss_reduction="sum")
    optimiser = _SecureOptimiser(
        torch.optim.SGD(linear.parameters(), _RATE / (mechanism.sample_rate * counts.sum().item())),
        noise_multiplier=mechanism.noise_multiplier,
        max_grad_norm=_CLIP,
        expected_batch_size=None,
        loss_reduction="sum",
    )
    # Weights alone would waste the common classes' gradients, so an offset does half the balancing.
    class_weights = (counts.min() / counts).sqrt()
    offsets = (counts * class_weights).log()

    def inputs_of(rows: Tensor) -> Tensor:
        return (
            functional.pad(spread.standardised(rows), (0, 1), value=1).nan_to_num(0, 0, 0) * units
        )

    def loss_of(group: list[Indices], breadth: float) -> Tensor:
        shown = [_shown(cases, len(examples.views)) for cases in group]
        pairs, sizes = np.concatenate([np.empty((0, 2), int), *shown]), list(map(len, shown))
        if not shown:
            return model(torch.zeros(1, 1, width + 1)).sum()  # type: ignore[no-any-return]
        batch = examples.rows.batch(pairs[:, 0], [examples.views[it] for it in pairs[:, 1]])
        if len(batch.rows) > len(pairs):
            scores = inputs_of(batch.rows) @ linear.weight.detach().T
            batch = select(batch, telling_slices(network, scores, batch.counts, breadth))
        truth = examples.truth[pairs[:, 0]]
        columns = case_means(inputs_of(batch.rows), batch.counts), truth, class_weights[truth]
        inputs, truth, weights = (pad_sequence(list(it.split(sizes)), True) for it in columns)
        losses = functional.cross_entropy((model(inputs) + offsets).mT, truth, reduction="none")
        return ((losses * weights).sum(dim=1) / torch.tensor(sizes)).sum()

    history, late = [], torch.zeros_like(linear.weight)
    with progress("Training", steps) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook")
        for step in range(steps):
            chosen = [patients[it] for it in poisson_sample(len(patients), mechanism.sample_rate)]
            total = 0.0
            for first in range(0, max(1, len(chosen)), _PATIENTS_AT_ONCE):
                end = first + _PATIENTS_AT_ONCE
                optimiser.zero_grad()
                loss = loss_of(chosen[first:end], breadth=max(0, 1 - 3 * step / steps))
                loss.backward()
                optimiser.signal_skip_step(end < len(chosen))
                optimiser.step()
                total += loss.item()
            history.append(total / max(1, len(chosen)))
            if step >= steps // 2:
                late += linear.weight.detach() / math.ceil(steps / 2)
            advance(1)
    return late * units, history


def _shown(cases: Indices, views: int) -> Indices:
    """Pairs of a case and a view. The choice is the patient's own, and costs no privacy."""
    if len(cases) > _MOST_CASES_OF_A_PATIENT:
        cases = np.random.default_rng().choice(cases, _MOST_CASES_OF_A_PATIENT, replace=False)
    return np.array([(case, view) for case in cases for view in range(views)])
