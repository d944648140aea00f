"""Encode in 8-bit integers, and again exactly wherever their error could change the class."""

from collections.abc import Iterator, Sequence

from shared.bundle.manifest import Preprocessing
from shared.compute.cache import Cache
from shared.compute.encoding import Encoded, Encoder
from shared.compute.frozen import has_rough_form
from shared.compute.hardware import Hardware
from shared.compute.inference import read
from shared.imaging.cases import Case, Failure
from shared.networks.network import Network

SAFE_LEAD = 0.3
"""By how much the best score must beat the next: about three times the integers' error."""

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
    exact = Encoder(network.backbone, preprocessing, hardware, cache)
    if not has_rough_form(network.backbone, hardware):
        yield from exact.encode(cases, digests)
        return
    rough = exact.in_integers().encode(cases, digests)
    for start in range(0, len(cases), _CASES_AT_ONCE):
        results = {at: next(rough) for at in range(start, min(len(cases), start + _CASES_AT_ONCE))}
        rows = {at: it.views["plain"] for at, it in results.items() if isinstance(it, Encoded)}
        best, second = read(network, rows.values(), hardware).scores.topk(2).values.T
        close = [at for at, safe in zip(rows, best - second > SAFE_LEAD, strict=True) if not safe]
        again = exact.encode([cases[at] for at in close], [digests[at] for at in close])
        yield from (results | dict(zip(close, again, strict=True))).values()
    next(rough, None)
