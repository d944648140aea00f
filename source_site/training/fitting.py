"""Train g and h on some of a site's cases."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from shared.compute import losses
from shared.compute.hardware import Hardware
from shared.compute.inference import case_means, narrow, read, through
from shared.compute.likeness import Spread
from shared.compute.loop import optimise, shuffled_batch
from shared.compute.rows import Rows
from shared.compute.views import View, random_crops
from shared.networks.network import Network
from shared.networks.tops import StandardisedNeck, WeightNormalisedHead
from source_site.recipes import SourceRecipe

Indices = NDArray[np.intp]

_CASES_AT_FULL_DECAY = 1000
_MOST_CASES_FOR_SPREAD = 4000


@dataclass(frozen=True)
class Examples:
    """A site's encoded cases with their labels."""

    rows: Rows
    truth: Tensor
    recipe: SourceRecipe
    hardware: Hardware
    learnt_before: frozenset[str] = frozenset()
    """The digests of the scans that an earlier run, from which this one starts, trained on."""

    @property
    def met_before(self) -> NDArray[np.bool_]:
        """Whether that run knew each case's patient, who then cannot count as unseen."""
        learnt = [digest in self.learnt_before for digest in self.rows.digests]
        return np.isin(self.patients, self.patients[learnt])

    @property
    def views(self) -> list[View]:
        return views_of(self.recipe)

    @property
    def patients(self) -> NDArray[np.str_]:
        return np.array([case.patient for case in self.rows.cases])


def views_of(recipe: SourceRecipe) -> list[View]:
    return ["plain", "other-scanner"] if recipe.other_scanner else ["plain"]


def class_weights(truth: Tensor, classes: int, recipe: SourceRecipe) -> Tensor:
    shares = truth.bincount(minlength=classes) / len(truth)
    if recipe.class_weights == "balanced":
        return 1 / (classes * shares.clamp(min=1 / len(truth)))
    return 1 - shares if recipe.class_weights == "complement" else torch.ones(classes)


def case_losses(scores: Tensor, truth: Tensor, recipe: SourceRecipe) -> Tensor:
    if recipe.loss == "margin":
        return losses.margin(scores, truth)
    return losses.focal(scores, truth, recipe.gamma, recipe.smoothing)


def standardise(network: Network, examples: Examples, members: Indices) -> None:
    """Centre the neck's input on the members, each class and each case counting alike."""
    if not isinstance(network.neck, StandardisedNeck):
        return
    sample = members[:: -(-len(members) // _MOST_CASES_FOR_SPREAD)]
    truth = examples.truth[sample]
    slices: list[Tensor] = []
    weights: list[float] = []
    for view in examples.views:
        for rows, label in zip(examples.rows.each(sample, view), truth, strict=True):
            few = rows[:: -(-len(rows) // 8)]
            slices.extend(few[:, None])
            weights += [1 / (len(few) * int((truth == label).sum()))] * len(few)
    spread = Spread.of(read(network, slices, examples.hardware).summaries, torch.tensor(weights))
    network.neck.mean.copy_(spread.mean)
    network.neck.scale.copy_(spread.scale)


def fit(
    network: Network,
    examples: Examples,
    members: Indices,
    seed: int,
    *,
    validation: Indices | None = None,
    checkpoint: Path | None = None,
    task: str = "Training",
) -> list[float]:
    """Return each step's loss. With `validation`, keep the epoch that does best on it."""
    recipe, hardware, rows = examples.recipe, examples.hardware, examples.rows
    schedule = recipe.schedule
    if recipe.neck == "standardised":
        # The decay stands for a prior, which more cases outweigh.
        decay = schedule.weight_decay * min(1, _CASES_AT_FULL_DECAY / len(members))
        schedule = schedule.model_copy(update={"weight_decay": decay})
        schedule = schedule.for_inputs(network.spec.summary_width)
    steps = schedule.length(len(members))
    weights = class_weights(examples.truth[members], network.classes, recipe).to(hardware.device)
    trained = nn.ModuleDict({"neck": network.neck, "head": network.head})
    if rows.hold_pixels:
        trained["backbone"] = network.backbone
    best = _BestEpoch(trained) if validation is not None else None

    def validate() -> None:
        if best and validation is not None:
            scores = read(network, rows.each(validation), hardware).scores
            truth = examples.truth[validation]
            best.consider((case_losses(scores, truth, recipe) * weights.cpu()[truth]).mean())

    def loss_at(step: int, random: np.random.Generator) -> Tensor:
        if step and step % schedule.steps_per_epoch(len(members)) == 0:
            validate()
        chosen = members[shuffled_batch(len(members), schedule, step, seed)]
        views = [examples.views[i] for i in random.integers(len(examples.views), size=len(chosen))]
        # Until the model knows what a lesion looks like, every slice may hold one.
        breadth = max(0, 1 - 3 * step / steps)
        batch = narrow(network, rows.batch(chosen, views), hardware, breadth)
        inputs = hardware.send(batch.rows)
        if recipe.crops and batch.holds_pixels:
            inputs = random_crops(inputs, random)
        scores = case_means(through(network, inputs, hardware)[2], batch.counts)
        truth = hardware.send(examples.truth[chosen])
        return (case_losses(scores, truth, recipe) * weights[truth]).mean()

    trained.train()
    history = optimise(
        nn.ModuleList([trained, *([best] if best else [])]),
        loss_at,
        schedule,
        steps,
        hardware=hardware,
        seed=seed,
        task=task,
        checkpoint=checkpoint,
    )
    validate()
    if best:
        best.restore()
    network.eval()
    if (
        isinstance(network.head, WeightNormalisedHead)
        and any(len(it) > 1 for it in rows.each(members))
        and recipe.frozen
    ):
        _settle_bias(
            network.head,
            read(network, rows.each(members), hardware).scores,
            examples.truth[members],
            weights.cpu(),
        )
    return history


def _settle_bias(
    head: WeightNormalisedHead, scores: Tensor, truth: Tensor, weights: Tensor
) -> None:
    """Choosing a study's most abnormal slices lifts every score more than short training undoes.

    So the bias is set to where the softmax gives each class its weighted share.
    """
    sharpness, counted = 4 / scores.std(dim=0).mean().clamp(min=1e-6), weights[truth]
    wanted = truth.bincount(counted, minlength=len(weights)).clamp(min=1e-6)
    shift = torch.zeros(len(weights))
    for _ in range(200):
        given = counted @ (sharpness * scores + shift).softmax(dim=1)
        shift += (wanted / given.clamp(min=1e-6)).log()
    head.bias.data += ((shift - shift.mean()) / sharpness).to(head.bias.device)


class _BestEpoch(nn.Module):
    """Keeps its copy in buffers, so that a checkpoint holds it too."""

    loss: Tensor

    def __init__(self, watched: nn.Module) -> None:
        super().__init__()
        self._live = list(watched.state_dict().values())
        self.register_buffer("loss", torch.tensor(torch.inf))
        for index, tensor in enumerate(self._live):
            self.register_buffer(f"copy{index}", tensor.clone())

    def consider(self, loss: Tensor) -> None:
        if loss < self.loss:
            for kept, live in zip(self.buffers(), [loss, *self._live], strict=True):
                kept.copy_(live)

    def restore(self) -> None:
        for live, kept in zip(self._live, list(self.buffers())[1:], strict=True):
            live.copy_(kept)
