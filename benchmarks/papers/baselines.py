"""The five methods that need source and target data side by side, as the DeepDA code sets them.

skada's Deep CORAL is DeepDA's, and a test holds ours equal to it. Its DAN has 33 Laplacian kernels
where DeepDA has five Gaussian ones, its DANN is tied to its own trainer, and it has neither DSAN
nor BNM.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shared.compute.hardware import Hardware
from shared.compute.inference import through
from shared.compute.loop import optimise, shuffled_batch
from shared.compute.rows import Rows
from shared.compute.schedule import PAPER_SCHEDULE
from shared.compute.views import random_crops
from shared.networks.network import Network


@dataclass(frozen=True)
class Baseline:
    weight: float
    rate: float


BASELINES = {
    "dan": Baseline(0.5, 3e-3),
    "coral": Baseline(10, 3e-3),
    "dann": Baseline(1, 1e-2),
    "dsan": Baseline(0.5, 1e-2),
    "bnm": Baseline(1, 1e-3),
}


def kernel_matrix(features: Tensor) -> Tensor:
    """Five Gaussian kernels, an octave apart, around the mean squared distance."""
    lengths = features.square().sum(dim=1)
    distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=0)
    width = distances.detach().sum() / (len(features) * (len(features) - 1))
    return torch.stack([(-distances / (width * 2.0**n)).exp() for n in range(-2, 3)]).sum(dim=0)


def mmd(source: Tensor, target: Tensor) -> Tensor:
    """DAN's term."""
    return local_mmd(
        source, target, source.new_ones(len(source), 1), source.new_ones(len(target), 1)
    )


def local_mmd(source: Tensor, target: Tensor, of_source: Tensor, of_target: Tensor) -> Tensor:
    """DSAN's term: the mean MMD of the classes that both batches hold, by each case's weights."""
    common = (of_source.sum(dim=0) > 0) & (
        of_target.argmax(dim=1).bincount(minlength=of_target.shape[1]) > 0
    )
    of_source, of_target = (it[:, common] / it[:, common].sum(0) for it in (of_source, of_target))
    signed = torch.cat([of_source, -of_target])
    total = (signed * (kernel_matrix(torch.cat([source, target])) @ signed)).sum()
    return total / common.sum().clamp(min=1)


def coral(source: Tensor, target: Tensor) -> Tensor:
    return (source.T.cov() - target.T.cov()).square().mean() / 4


def bnm(target_scores: Tensor) -> Tensor:
    return -torch.linalg.svdvals(target_scores.softmax(dim=1)).mean()


def confusion_of_domains(critic: nn.Module, source: Tensor, target: Tensor, by: float) -> Tensor:
    """DANN's term. The features get the critic's gradient reversed, and scaled `by`."""
    features = torch.cat([source, target])
    said = critic((1 + by) * features.detach() - by * features)[:, 0]
    of_source, of_target = said.split([len(source), len(target)])
    return (functional.softplus(-of_source).mean() + functional.softplus(of_target).mean()) / 2


def train_jointly(
    method: str,
    network: Network,
    source: Rows,
    truth: Tensor,
    target: Rows,
    steps: int,
    hardware: Hardware,
    seed: int,
) -> None:
    """Each step takes a batch of each site. They pass together, so BatchNorm sees both."""
    baseline = BASELINES[method]
    schedule = PAPER_SCHEDULE.model_copy(update={"rate": baseline.rate})
    trained = nn.ModuleDict({"neck": network.neck, "head": network.head})
    if source.hold_pixels:
        trained["backbone"] = network.backbone
    if method == "dann":
        trained["critic"] = _critic(network.width, seed).to(hardware.device)

    def loss_at(step: int, random: np.random.Generator) -> Tensor:
        chosen = shuffled_batch(len(source), schedule, step, seed)
        others = shuffled_batch(len(target), schedule, step, seed + 1)
        rows = torch.cat([source.batch(chosen).rows, target.batch(others).rows])
        if source.hold_pixels:
            rows = random_crops(rows.to(hardware.device), random)
        _, features, scores = through(network, rows, hardware)
        ours, theirs = features.split([len(chosen), len(others)])
        our_scores, their_scores = scores.split([len(chosen), len(others)])
        labels = truth[chosen].to(hardware.device)
        ramp = math.tanh(5 * step / steps)
        if method == "dann":
            term = confusion_of_domains(trained["critic"], ours, theirs, ramp)
        elif method == "dsan":
            weights = functional.one_hot(labels, network.classes).float()
            term = ramp * local_mmd(ours, theirs, weights, their_scores.detach().softmax(dim=1))
        elif method == "bnm":
            # DeepDA has no ramp here. Without one, the term locks in a new head's random guesses.
            term = ramp * bnm(their_scores)
        else:
            term = {"dan": mmd, "coral": coral}[method](ours, theirs)
        return functional.cross_entropy(our_scores, labels) + baseline.weight * term

    optimise(trained.train(), loss_at, schedule, steps, hardware=hardware, seed=seed, task=method)
    network.eval()


def _critic(width: int, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    hidden = [(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU()) for _ in range(2)]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(width, 1))
