"""Encode in 8-bit integers, and again in float32 wherever their error could change the class."""

from collections.abc import Iterator, Sequence
from itertools import compress

import torch
from torch import Tensor
from torch.nn import functional

from shared.bundle.manifest import Preprocessing
from shared.compute.cache import Cache
from shared.compute.encoding import Encoded, Encoder
from shared.compute.frozen import has_rough_form
from shared.compute.hardware import Hardware
from shared.compute.inference import Reading, read, slice_scores
from shared.imaging.cases import Case, Failure
from shared.networks.network import Network

_ERRORS_OF_LEAD = 2
"""Scans' errors are 1 to 1.5 times the patterns'."""
_LEAST_ERROR = 0.045
"""Sixteen patterns can agree by luck."""
_CASES_AT_ONCE = 1024


def encode_hastily(
    network: Network,
    preprocessing: Preprocessing,
    hardware: Hardware,
    cache: Cache,
    cases: Sequence[Case],
    digests: Sequence[str],
) -> Iterator[Encoded | Failure]:
    """Like `Encoder.encode`, for a model that answers with its best score and no threshold."""
    usual = Encoder(network.backbone, preprocessing, hardware, cache)
    if not has_rough_form(network.backbone, hardware):
        yield from usual.encode(cases, digests)
        return
    rough = usual.in_integers()
    # Even bfloat16 would turn some of the closest calls.
    exact = Encoder(
        network.backbone, preprocessing, Hardware(hardware.device, torch.float32), cache
    )
    doubt = _Doubt(network, rough.probe().float(), exact.probe(), hardware)
    encoded = rough.encode(cases, digests)
    for start in range(0, len(cases), _CASES_AT_ONCE):
        positions = range(start, min(len(cases), start + _CASES_AT_ONCE))
        results = {at: next(encoded) for at in positions}
        rows = {at: it.views["plain"] for at, it in results.items() if isinstance(it, Encoded)}
        close = list(compress(rows, doubt.is_close(read(network, rows.values(), hardware))))
        again = exact.encode(
            [cases[at] for at in close], [digests[at] for at in close], quietly=True
        )
        yield from (results | dict(zip(close, again, strict=True))).values()
    next(encoded, None)


class _Doubt:
    """How far integers may move the lead of one class over another, in this model.

    Scores are linear in a ResNet's outputs, and an output x errs in proportion to
    √(x × the mean output). How the errors add up depends on the top, so that is measured.
    """

    def __init__(self, network: Network, rough: Tensor, exact: Tensor, hardware: Hardware) -> None:
        units = functional.pad(torch.eye(rough.shape[1]), (0, 0, 0, 1))
        scores = slice_scores(network, units, hardware)
        self._slopes = (scores[:-1] - scores[-1]).T
        tilts = self._slopes - self._slopes.roll(1, dims=0)
        errors = torch.stack([(rough - exact) @ tilt / _unit(rough, tilt) for tilt in tilts])
        self._error = max(_LEAST_ERROR, errors.nan_to_num().square().mean().sqrt().item())

    def is_close(self, reading: Reading) -> list[bool]:
        top = reading.scores.topk(2)
        tilts = self._slopes[top.indices[:, 0]] - self._slopes[top.indices[:, 1]]
        error = self._error * _unit(reading.summaries.float(), tilts)
        return (~(top.values[:, 0] - top.values[:, 1] > _ERRORS_OF_LEAD * error)).tolist()


def _unit(outputs: Tensor, tilts: Tensor) -> Tensor:
    return ((tilts.square() * outputs).sum(dim=1) * outputs.mean(dim=1)).sqrt()
