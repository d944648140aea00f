"""Train g on unlabelled cases, with h frozen: information maximisation, pseudo-labels, rotation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from shared.compute import losses
from shared.compute.hardware import Hardware
from shared.compute.inference import case_means, narrow, read, through
from shared.compute.likeness import embed
from shared.compute.loop import optimise, shuffled_batch
from shared.compute.rows import Rows
from shared.compute.views import quarter_turns, random_crops
from shared.networks.network import Network
from target_site.adaptation.pseudo_labels import by_centroids, by_neighbours
from target_site.recipes import TargetRecipe

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Unlabelled:
    rows: Rows
    indices: Indices
    """The cases to learn from."""
    scale: Tensor
    """The source's spread of each value of a summary."""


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
        self._rotated = np.array([i for i in cases.indices if cases.rows.has(i, "rotated")], int)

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
            schedule = schedule.for_inputs(self._network.spec.summary_width)
        if recipe.rotation and not (checkpoint and checkpoint.exists()):
            optimise(
                self.rotation,
                self._warm_up_loss,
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

    def _loss(self, step: int, random: np.random.Generator) -> Tensor:
        recipe, count = self._recipe, len(self._cases.indices)
        new_epoch = step % recipe.schedule.steps_per_epoch(count) == 0
        if step == 0 or (new_epoch and recipe.labeller == "centroids"):
            self._relabel()
        chosen = self._draw(step, random)
        inputs, counts = self._inputs(self._cases.indices[chosen], random)
        _, features, scores = through(self._network, inputs, self._hardware)
        scores = case_means(scores, counts) / self._temperature
        labels = self.pseudo_labels[chosen].to(scores.device)
        loss = (
            recipe.entropy * losses.entropy(scores)
            + recipe.diversity
            * losses.diversity(scores, labels.mean(0) if recipe.own_mix else None)
            + recipe.pseudo_label * functional.cross_entropy(scores, labels)
        )
        if recipe.rotation:
            loss = loss + recipe.rotation * self._rotation_loss(
                *self._pairs(inputs, features, random)
            )
        return loss

    def _warm_up_loss(self, step: int, random: np.random.Generator) -> Tensor:
        with torch.no_grad():
            count = len(self._cases.indices)
            chosen = shuffled_batch(count, self._recipe.schedule, step, self._seed)
            inputs, _ = self._inputs(self._cases.indices[chosen], random)
            pairs = self._pairs(inputs, self._g(inputs), random)
        return self._rotation_loss(*pairs)

    def _relabel(self) -> None:
        cases = self._cases
        reading = read(self._network, cases.rows.each(cases.indices), self._hardware)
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
        inputs = batch.rows.to(self._hardware.device)
        return random_crops(inputs, random) if batch.holds_pixels else inputs, batch.counts

    def _pairs(
        self, inputs: Tensor, features: Tensor, random: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """g of upright images, g of the same images turned, and by how many quarters."""
        rows = self._cases.rows
        if rows.hold_pixels:
            turns = random.integers(4, size=len(inputs))
            turned = [image.rot90(turn) for image, turn in zip(inputs, turns.tolist(), strict=True)]
            return features, self._g(torch.stack(turned)), torch.from_numpy(turns)
        # One rotated view of a case is cached. Its upright view serves for no turn at all.
        chosen = random.choice(self._rotated, min(len(inputs), 32))
        upright = torch.stack([slices[len(slices) // 2] for slices in rows.each(chosen)])
        turns = np.array([quarter_turns(rows.digests[index]) for index in chosen])
        turns[random.random(len(turns)) < 1 / 4] = 0
        turned_rows = rows.batch(chosen, ["rotated" for _ in chosen]).rows
        turned_rows[turns == 0] = upright[turns == 0]
        with torch.no_grad():
            features = self._g(upright)
        return features, self._g(turned_rows), torch.from_numpy(turns)

    def _rotation_loss(self, upright: Tensor, turned: Tensor, turns: Tensor) -> Tensor:
        scores = self.rotation(torch.cat([upright.detach(), turned], dim=1))
        return functional.cross_entropy(scores, turns.to(scores.device))

    def _g(self, inputs: Tensor) -> Tensor:
        return through(self._network, inputs, self._hardware)[1]
