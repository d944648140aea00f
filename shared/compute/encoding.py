"""Decode each case once, and pass it through the frozen backbone once per view."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shared.bundle.manifest import Preprocessing
from shared.compute.cache import Cache
from shared.compute.forecast import Forecast, images_in
from shared.compute.frozen import Frozen
from shared.compute.hardware import Hardware
from shared.compute.views import VIEWS_VERSION, View, show
from shared.console.progress import progress
from shared.imaging.cases import Case, Failure, Pixels
from shared.imaging.isolation import in_order
from shared.imaging.loading import DECODER_VERSION, content_digest, load_cases
from shared.networks.backbone import Backbone
from shared.networks.integers import INTEGERS_VERSION, patterns

_MOST_SHOWING_THREADS = 4
_PROBES = 16
_VANISHED = Failure("a file vanished or could not be read. Put it back and run again")
_CHANGED = Failure("a file changed while it was being read. Run again")

_Shown = tuple[tuple[str, Pixels | Failure, dict[View, int]], Tensor]
"""A case's digest, pixels and number of images in each view; then those views end to end."""


@dataclass(frozen=True)
class Encoded:
    """A readable case. Each view has one row a slice: the backbone's output, or else pixels."""

    digest: str
    views: dict[View, Tensor]
    slice_names: tuple[str, ...]
    concern: str


def digests_of(cases: Sequence[Case]) -> list[str]:
    """Each case's content hash, or an empty string if its files cannot be read."""
    return [_digest(case) for case in cases]


class Encoder:
    """With no backbone, the cache holds decoded pixels."""

    def __init__(
        self,
        backbone: Backbone | None,
        preprocessing: Preprocessing,
        hardware: Hardware,
        cache: Cache,
    ) -> None:
        self._preprocessing, self._hardware, self._cache = preprocessing, hardware, cache
        self._backbone, self._rough = backbone, False
        self._key = hashlib.sha256(
            f"{DECODER_VERSION} {VIEWS_VERSION} {preprocessing.model_dump_json()}".encode()
        )
        if backbone:
            self._key.update(f"{hardware.device.type} {hardware.dtype}".encode())
            for tensor in backbone.state_dict().values():
                self._key.update(tensor.cpu().contiguous().numpy().data)

    def in_integers(self) -> Self:
        """A faster, rougher encoder, for backbones and processors that `has_rough_form`."""
        twin = copy.copy(self)
        vars(twin).pop("_frozen", None)
        twin._rough, twin._key = True, self._key.copy()
        twin._key.update(f"integers {INTEGERS_VERSION}".encode())
        return twin

    @cached_property
    def _frozen(self) -> Frozen | None:
        if self._backbone is None:
            return None
        return Frozen(self._backbone, self._hardware, rough=self._rough)

    def encode(
        self,
        cases: Sequence[Case],
        digests: Sequence[str] | None = None,
        views: Callable[[str], Sequence[View]] = lambda digest: ["plain"],
        *,
        quietly: bool = False,
        forecast: Forecast | None = None,
    ) -> Iterator[Encoded | Failure]:
        """Yield a result for each case, in order. `views` chooses by a case's digest."""
        digests = digests or digests_of(cases)
        cached = [
            not digest or all(self._key_of(digest, view) in self._cache for view in views(digest))
            for digest in digests
        ]
        missing = [index for index, present in enumerate(cached) if not present]
        if forecast:
            forecast.announce(sum(images_in(cases[i]) * len(views(digests[i])) for i in missing))
        fresh = self._fresh([cases[i] for i in missing], [digests[i] for i in missing], views)
        bar = nullcontext(lambda _: None) if quietly else progress("Reading scans", len(missing))
        with bar as advance:
            for case, digest, present in zip(cases, digests, cached, strict=True):
                if not digest:
                    yield _VANISHED
                elif present:
                    recalled = self._recall(digest, views(digest))
                    yield recalled or next(self._fresh([case], [digest], views))
                else:
                    yield next(fresh)
                    advance(1)

    def probe(self) -> Tensor:
        """The backbone's outputs for generated patterns, by which two encoders can be compared."""
        name = f"patterns {INTEGERS_VERSION}"
        if known := self._recall(name, ["plain"]):
            return known.views["plain"]
        assert self._frozen
        images = patterns(_PROBES, seed=1)
        outputs = self._frozen(images)
        self._keep(name, Pixels(images.numpy(), ()), {"plain": outputs})
        return outputs

    def _fresh(
        self, cases: list[Case], digests: list[str], views: Callable[[str], Sequence[View]]
    ) -> Iterator[Encoded | Failure]:
        shown = self._shown(cases, digests, views)
        for (digest, pixels, counts), rows in self._frozen.each(shown) if self._frozen else shown:
            if isinstance(pixels, Failure):
                yield pixels
            else:
                parts = rows.split(list(counts.values()))
                yield self._keep(digest, pixels, dict(zip(counts, parts, strict=True)))

    def _shown(
        self, cases: list[Case], digests: list[str], views: Callable[[str], Sequence[View]]
    ) -> Iterator[_Shown]:
        def shown(loaded: tuple[Case, str, Pixels | Failure]) -> _Shown:
            case, digest, pixels = loaded
            if isinstance(pixels, Pixels) and _digest(case) != digest:
                pixels = _CHANGED
            if isinstance(pixels, Failure):
                return (digest, pixels, {}), torch.empty(0)
            images = {view: show(pixels.images, view, digest) for view in views(digest)}
            counts = {view: len(each) for view, each in images.items()}
            return (digest, pixels, counts), torch.from_numpy(np.concatenate([*images.values()]))

        loaded = load_cases(cases, self._preprocessing)
        return in_order(shown, zip(cases, digests, loaded, strict=True), _MOST_SHOWING_THREADS)

    def _keep(self, digest: str, pixels: Pixels, views: dict[View, Tensor]) -> Encoded:
        for view, rows in views.items():
            array = rows.numpy()
            header = json.dumps([array.dtype.str, array.shape, pixels.slice_names, pixels.concern])
            self._cache.put(self._key_of(digest, view), header.encode() + b"\n" + array.tobytes())
        return Encoded(digest, views, pixels.slice_names, pixels.concern)

    def _recall(self, digest: str, wanted: Sequence[View]) -> Encoded | None:
        views = {}
        for view in wanted:
            if (entry := self._cache.get(self._key_of(digest, view))) is None:
                return None
            header, _, content = entry.partition(b"\n")
            dtype, shape, slice_names, concern = json.loads(header)
            views[view] = torch.from_numpy(np.frombuffer(content, dtype).reshape(shape).copy())
        return Encoded(digest, views, tuple(slice_names), concern)

    def _key_of(self, digest: str, view: View) -> bytes:
        key = self._key.copy()
        key.update(f"{digest} {view}".encode())
        return key.digest()


def _digest(case: Case) -> str:
    try:
        return content_digest(case)
    except OSError:
        return ""
