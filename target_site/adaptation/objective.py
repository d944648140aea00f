"""Train g on unlabelled cases, with h frozen: information maximisation, pseudo-labels, rotation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from shared.compute import losses
from shared.compute.frozen import Frozen, has_rough_form
from shared.compute.hardware import Hardware
from shared.compute.inference import Reading, case_means, narrow, read, through
from shared.compute.likeness import embed
from shared.compute.loop import optimise, shuffled_batch
from shared.compute.rows import Rows
from shared.compute.views import quarter_turns, random_crops
from shared.networks.network import Network
from target_site.adaptation.pseudo_labels import by_centroids, by_neighbours
from target_site.recipes import TargetRecipe

Indices = NDArray[np.intp]
Features = Callable[[Tensor], Tensor]

_CAPSULES_RATE = 0.01
"""At a linear neck's rate, routing snaps to the pseudo-labels and loses the cases' order."""


@dataclass(frozen=True)
class Unlabelled:
    rows: Rows
    indices: Indices
    """The cases to learn from."""
    scale: Tensor
    """The source's spread of each value of a summary."""
    first_reading: Reading | None = None
    """What the network makes of those cases before it is adapted, if that is known."""


class Objective(nn.Module):
    """Its state is all that changes while adapting."""

    pseudo_labels: Tensor

    def __init__(
        self,
        network: Network,
        cases: Unlabelled,
        recipe: TargetRecipe,
        temperature: float,
        hardware: Hardware,
        seed: int,
    ) -> None:
        super().__init__()
        self._cases, self._recipe, self._hardware, self._seed = cases, recipe, hardware, seed
        self._temperature, self._networks = temperature, [network]
        self.g = nn.ModuleDict({"neck": network.neck})
        if cases.rows.hold_pixels:
            self.g["backbone"] = network.backbone
        self.rotation = nn.Linear(2 * network.width, 4, device=hardware.device)
        weight = np.random.default_rng(seed).normal(size=self.rotation.weight.shape)
        self.rotation.load_state_dict(
            {"weight": torch.tensor(weight / network.width**0.5), "bias": torch.zeros(4)}
        )
        self.register_buffer("pseudo_labels", torch.zeros(len(cases.indices), network.classes))
        # Cases are rotated before it is known which are usable, and any scan teaches rotation.
        rotated = [i for i in range(len(cases.rows)) if cases.rows.has(i, "rotated")]
        self._rotated = np.array(rotated, int)
        if not rotated and not cases.rows.hold_pixels:
            self._recipe = recipe.model_copy(update={"rotation": 0.0})

    @property
    def _network(self) -> Network:
        return self._networks[0]

    def run(self, checkpoint: Path | None = None) -> list[float]:
        recipe, schedule = self._recipe, self._recipe.schedule
        steps, hardware, seed = (
            schedule.length(len(self._cases.indices)),
            self._hardware,
            self._seed,
        )
        self._network.head.requires_grad_(False)
        if recipe.guarded:
            # A step then moves the calibrated scores as far, whatever the temperature.
            rate = schedule.rate * min(1, self._temperature) ** 2
            rate *= _CAPSULES_RATE if self._network.spec.neck == "capsules" else 1
            schedule = schedule.model_copy(update={"rate": rate})
            schedule = schedule.for_inputs(self._network.spec.summary_width)
        if recipe.rotation:
            optimise(
                self.rotation,
                partial(self._warm_up_loss, self._frozen_g()),
                schedule.model_copy(update={"rate": 1e-2}),
                round(recipe.rotation_warm_up * steps),
                hardware=hardware,
                seed=seed,
                task="Learning rotations",
                checkpoint=checkpoint and checkpoint.with_suffix(".rotation"),
            )
        # Batches drawn unevenly would spoil BatchNorm's statistics.
        self.g.train(not recipe.evenness)
        history = optimise(
            self,
            self._loss,
            schedule,
            steps,
            hardware=hardware,
            seed=seed,
            task="Adapting",
            checkpoint=checkpoint,
        )
        self._network.eval()
        return history

    def _loss(self, step: int, random: np.random.Generator) -> Iterator[Tensor]:
        recipe, count = self._recipe, len(self._cases.indices)
        new_epoch = step % recipe.schedule.steps_per_epoch(count) == 0
        if step == 0 or (new_epoch and recipe.labeller == "centroids"):
            self._relabel(self._cases.first_reading if step == 0 else None)
        chosen = self._draw(step, random)
        inputs, counts = self._inputs(self._cases.indices[chosen], random)
        _, features, scores = through(self._network, inputs, self._hardware)
        scores = case_means(scores, counts) / self._temperature
        labels = self._hardware.send(self.pseudo_labels[chosen])
        yield (
            recipe.entropy * losses.entropy(scores)
            + recipe.diversity
            * losses.diversity(scores, labels.mean(0) if recipe.own_mix else None)
            + recipe.pseudo_label * functional.cross_entropy(scores, labels)
        )
        if recipe.rotation:
            pairs = self._pairs(self._g, inputs, features, random)
            yield recipe.rotation * self._rotation_loss(*pairs)

    def _frozen_g(self) -> Features:
        """g as it is now. Only the rotation head learns from it, so integers are exact enough."""
        if not self._cases.rows.hold_pixels:
            return self._g
        backbone, hardware = self._network.backbone, self._hardware
        frozen = Frozen(backbone, hardware, rough=has_rough_form(backbone, hardware))
        return lambda pixels: self._g(frozen(pixels))

    def _warm_up_loss(self, g: Features, step: int, random: np.random.Generator) -> Tensor:
        with torch.no_grad():
            count = len(self._cases.indices)
            chosen = shuffled_batch(count, self._recipe.schedule, step, self._seed)
            inputs, _ = self._inputs(self._cases.indices[chosen], random)
            pairs = self._pairs(g, inputs, g(inputs), random)
        return self._rotation_loss(*pairs)

    def _relabel(self, known: Reading | None) -> None:
        cases = self._cases
        reading = known or read(self._network, cases.rows.each(cases.indices), self._hardware)
        probabilities = (reading.scores / self._temperature).softmax(dim=1)
        if self._recipe.labeller == "centroids":
            self.pseudo_labels = by_centroids(reading.features, probabilities)
        else:
            self.pseudo_labels = by_neighbours(
                embed(reading.summaries, cases.scale), reading.scores
            )

    def _draw(self, step: int, random: np.random.Generator) -> Indices:
        schedule, count = self._recipe.schedule, len(self._cases.indices)
        if not self._recipe.evenness:
            return shuffled_batch(count, schedule, step, self._seed)
        labels = self.pseudo_labels.argmax(dim=1).numpy()
        chances = np.bincount(labels)[labels] ** -float(self._recipe.evenness)
        return random.choice(count, schedule.batch_size, p=chances / chances.sum())

    def _inputs(self, indices: Indices, random: np.random.Generator) -> tuple[Tensor, list[int]]:
        batch = narrow(self._network, self._cases.rows.batch(indices), self._hardware)
        inputs = self._hardware.send(batch.rows)
        return random_crops(inputs, random) if batch.holds_pixels else inputs, batch.counts

    def _pairs(
        self, g: Features, inputs: Tensor, features: Tensor, random: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """g of upright images, g of the same images turned, and by how many quarters."""
        rows = self._cases.rows
        if rows.hold_pixels:
            quarters = self._hardware.send(torch.from_numpy(random.integers(4, size=len(inputs))))
            every_way = torch.stack([inputs.rot90(turn, (1, 2)) for turn in range(4)])
            turned = every_way[quarters, torch.arange(len(inputs), device=inputs.device)]
            return features, g(turned), quarters
        # One rotated view of a case is cached. Its upright view serves for no turn at all.
        chosen = random.choice(self._rotated, min(len(inputs), 32))
        upright = torch.stack([slices[len(slices) // 2] for slices in rows.each(chosen)])
        turns = np.array([quarter_turns(rows.digests[index]) for index in chosen])
        turns[random.random(len(turns)) < 1 / 4] = 0
        turned_rows = rows.batch(chosen, ["rotated" for _ in chosen]).rows
        turned_rows[turns == 0] = upright[turns == 0]
        with torch.no_grad():
            features = g(upright)
        return features, g(turned_rows), torch.from_numpy(turns)

    def _rotation_loss(self, upright: Tensor, turned: Tensor, turns: Tensor) -> Tensor:
        scores = self.rotation(torch.cat([upright.detach(), turned], dim=1))
        return functional.cross_entropy(scores, self._hardware.send(turns))

    def _g(self, inputs: Tensor) -> Tensor:
        return through(self._network, inputs, self._hardware)[1]
