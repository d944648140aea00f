"""Encode in 8-bit integers, and again in float32 wherever their error could change the class."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn import functional

from shared.bundle.manifest import Preprocessing
from shared.compute.cache import Cache
from shared.compute.encoding import Encoded, Encoder
from shared.compute.frozen import has_rough_form
from shared.compute.hardware import Hardware
from shared.compute.inference import Reading, read, slice_scores
from shared.imaging.cases import Case, Failure
from shared.networks.network import Network

_ERROR = 0.13
"""Integers move an output x by about this times √(x × the mean output), as measured on scans."""
_ERRORS_OF_LEAD = 2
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
    rough = usual.in_integers().encode(cases, digests)
    # Even bfloat16 would turn some of the closest calls.
    exact = Encoder(
        network.backbone, preprocessing, Hardware(hardware.device, torch.float32), cache
    )
    for start in range(0, len(cases), _CASES_AT_ONCE):
        results = {at: next(rough) for at in range(start, min(len(cases), start + _CASES_AT_ONCE))}
        rows = {at: it.views["plain"] for at, it in results.items() if isinstance(it, Encoded)}
        safe = _leads_safely(network, read(network, rows.values(), hardware), hardware)
        close = [at for at, settled in zip(rows, safe, strict=True) if not settled]
        again = exact.encode(
            [cases[at] for at in close], [digests[at] for at in close], quietly=True
        )
        yield from (results | dict(zip(close, again, strict=True))).values()
    next(rough, None)


@torch.no_grad()
def _leads_safely(network: Network, reading: Reading, hardware: Hardware) -> list[bool]:
    """Scores are linear in a ResNet's outputs, so their error follows from the slopes."""
    outputs = reading.summaries.float()
    units = functional.pad(torch.eye(outputs.shape[1]), (0, 0, 0, 1))
    scores = slice_scores(network, units, hardware)
    slopes = (scores[:-1] - scores[-1]).T
    top = reading.scores.topk(2)
    tilt = slopes[top.indices[:, 0]] - slopes[top.indices[:, 1]]
    error = _ERROR * ((tilt.square() * outputs).sum(dim=1) * outputs.mean(dim=1)).sqrt()
    return (top.values[:, 0] - top.values[:, 1] > _ERRORS_OF_LEAD * error).tolist()
