"""From a case's slices to its features and scores: the one path, in training and after it."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from shared.compute import team
from shared.compute.frozen import Frozen
from shared.compute.hardware import Hardware
from shared.compute.rows import Batch
from shared.compute.shared_passes import can_share, trained_pass
from shared.networks.backbone import Backbone
from shared.networks.capsules import CapsuleNeck
from shared.networks.network import Network

_MOST_TELLING_SLICES = 3
_SLICES_PER_TELLING_ONE = 20


@dataclass(frozen=True)
class Reading:
    """What a network makes of some cases, one row each."""

    scores: Tensor
    """Their softmax is the class probabilities."""
    features: Tensor
    summaries: Tensor
    """The backbone's view of the telling slices, which no training above it alters."""
    telling: list[list[int]]
    """The slices that decide each case, the most telling first."""

    def of(self, indices: Tensor) -> "Reading":
        telling = [self.telling[index] for index in indices.tolist()]
        return Reading(
            self.scores[indices], self.features[indices], self.summaries[indices], telling
        )


def through(network: Network, rows: Tensor, hardware: Hardware) -> tuple[Tensor, Tensor, Tensor]:
    """Each slice's backbone output, features and scores. `rows` are outputs already, or pixels."""
    outputs = hardware.send(rows)
    if rows.dtype == torch.uint8:
        outputs = _backbone_outputs(network.backbone, outputs, hardware)
    # Only the routing of 11,236 capsules is large enough to gain from lower precision.
    routed = isinstance(network.neck, CapsuleNeck)
    with hardware.mixed_precision() if routed else nullcontext():
        features = network.neck(outputs.to(hardware.dtype if routed else torch.float32)).float()
    return outputs, features, network.head(features)


def telling_slices(
    network: Network, scores: Tensor, counts: list[int], breadth: float = 0
) -> list[list[int]]:
    """Each case's few most abnormal slices, so that a small lesion is not averaged away.

    `breadth` widens the choice to that share of the slices.
    """
    if len(scores) == len(counts):
        return [[0] for _ in counts]
    scores, normal = scores.detach(), network.spec.normal_class
    if normal is None:
        evidence = scores.amax(dim=1) - scores.mean(dim=1)
    else:
        others = torch.cat([scores[:, :normal], scores[:, normal + 1 :]], dim=1)
        evidence = others.amax(dim=1) - scores[:, normal]
    chosen = []
    for slices in evidence.cpu().split(counts):
        few = min(_MOST_TELLING_SLICES, round(len(slices) / _SLICES_PER_TELLING_ONE))
        chosen.append(slices.topk(max(1, few, round(breadth * len(slices)))).indices.tolist())
    return chosen


def select(batch: Batch, telling: list[list[int]]) -> Batch:
    if len(batch.rows) == len(telling):
        return batch
    cases = batch.rows.split(batch.counts)
    return Batch.of([rows[chosen] for rows, chosen in zip(cases, telling, strict=True)])


def case_means(values: Tensor, counts: list[int]) -> Tensor:
    if len(values) == len(counts):
        return values
    padded = nn.utils.rnn.pad_sequence(list(values.split(counts)), batch_first=True)
    return padded.sum(dim=1) / torch.tensor(counts).to(values.device, non_blocking=True)[:, None]


def narrow(network: Network, batch: Batch, hardware: Hardware, breadth: float = 0) -> Batch:
    """Keep the telling slices alone, which are all that a gradient needs."""
    if len(batch.rows) == len(batch.counts):
        return batch
    scores = slice_scores(network, batch.rows, hardware)
    breadth = 0 if batch.holds_pixels else breadth
    return select(batch, telling_slices(network, scores, batch.counts, breadth))


def slice_scores(network: Network, rows: Tensor, hardware: Hardware) -> Tensor:
    if rows.dtype != torch.uint8:
        return _read_slices(network, rows, hardware)[0]
    batches = _batches(_as_outputs(network, rows.split(1), hardware), hardware)
    return torch.cat([_read_slices(network, it.rows, hardware)[0] for it in batches])


def read(network: Network, cases: Iterable[Tensor], hardware: Hardware) -> Reading:
    """Take each case's rows, and keep nothing of them but the reading."""
    widths = network.classes, network.width, network.spec.summary_width
    kept_as = torch.float32, torch.float32, torch.float16
    columns = [[torch.empty(0, width, dtype=it)] for width, it in zip(widths, kept_as, strict=True)]
    all_telling = []
    for batch in _batches(_as_outputs(network, cases, hardware), hardware):
        values = _read_slices(network, batch.rows, hardware)
        telling = telling_slices(network, values[0], batch.counts)
        all_telling += telling
        for column, value, dtype in zip(columns, values, kept_as, strict=True):
            chosen = select(Batch(value, batch.counts), telling)
            column.append(case_means(chosen.rows, chosen.counts).to(dtype))
    scores, features, summaries = map(torch.cat, columns)
    return Reading(scores, features, summaries, all_telling)


def _backbone_outputs(backbone: Backbone, pixels: Tensor, hardware: Hardware) -> Tensor:
    if can_share(backbone) and torch.is_grad_enabled() and len(pixels) >= team.size():
        return trained_pass(backbone, hardware, pixels)
    with hardware.mixed_precision():
        outputs: Tensor = backbone(pixels)
    return outputs


def _as_outputs(network: Network, cases: Iterable[Tensor], hardware: Hardware) -> Iterator[Tensor]:
    """Pixels go through the backbone as they would on their way to the cache."""
    remaining = iter(cases)
    if (first := next(remaining, None)) is None:
        return remaining
    if first.dtype != torch.uint8:
        return chain([first], remaining)
    tagged = ((None, rows) for rows in chain([first], remaining))
    return (rows for _, rows in Frozen(network.backbone, hardware).each(tagged))


@torch.no_grad()
def _read_slices(network: Network, rows: Tensor, hardware: Hardware) -> list[Tensor]:
    in_training = [it for it in (*network.neck.modules(), *network.head.modules()) if it.training]
    for module in in_training:
        module.training = False
    at_once = max(1, _values_at_once(hardware) // rows[0].numel())
    parts = []
    for part in rows.split(at_once):
        outputs, features, scores = through(network, part, hardware)
        parts.append((scores, features, network.backbone.summary(outputs).float()))
    for module in in_training:
        module.training = True
    return [torch.cat(column).cpu() for column in zip(*parts, strict=True)]


def _values_at_once(hardware: Hardware) -> int:
    return 1 << 24 if hardware.on_gpu else 1 << 20


def _batches(cases: Iterable[Tensor], hardware: Hardware) -> Iterator[Batch]:
    waiting, values = [], 0
    for rows in cases:
        waiting.append(rows)
        values += rows.numel()
        if values >= 4 * _values_at_once(hardware):
            yield Batch.of(waiting)
            waiting, values = [], 0
    if waiting:
        yield Batch.of(waiting)
