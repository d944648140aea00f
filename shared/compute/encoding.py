"""Decode each case once, and pass it through the frozen backbone once per view."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from shared.bundle.manifest import Preprocessing
from shared.compute.cache import Cache
from shared.compute.hardware import Hardware
from shared.compute.views import VIEWS_VERSION, View, show
from shared.console.progress import progress
from shared.imaging.cases import Case, Failure, Pixels
from shared.imaging.loading import DECODER_VERSION, content_digest, load_cases
from shared.networks.backbone import Backbone

_VANISHED = Failure("a file vanished or could not be read. Put it back and run again")
_CHANGED = Failure("a file changed while it was being read. Run again")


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
        self._backbone = backbone.frozen(hardware.dtype) if backbone else None
        self._key = hashlib.sha256(
            f"{DECODER_VERSION} {VIEWS_VERSION} {preprocessing.model_dump_json()}".encode()
        )
        if backbone:
            self._key.update(f"{hardware.device.type} {hardware.dtype}".encode())
            for tensor in backbone.state_dict().values():
                self._key.update(tensor.cpu().contiguous().numpy().data)

    def encode(
        self,
        cases: Sequence[Case],
        digests: Sequence[str] | None = None,
        views: Callable[[str], Sequence[View]] = lambda digest: ["plain"],
    ) -> Iterator[Encoded | Failure]:
        """Yield a result for each case, in order. `views` chooses by a case's digest."""
        digests = digests or digests_of(cases)
        cached = [
            not digest or all(self._key_of(digest, view) in self._cache for view in views(digest))
            for digest in digests
        ]
        missing = [index for index, present in enumerate(cached) if not present]
        fresh = self._fresh([cases[i] for i in missing], [digests[i] for i in missing], views)
        with progress("Reading scans", len(missing)) as advance:
            for case, digest, present in zip(cases, digests, cached, strict=True):
                if not digest:
                    yield _VANISHED
                elif present:
                    recalled = self._recall(digest, views(digest))
                    yield recalled or next(self._fresh([case], [digest], views))
                else:
                    yield next(fresh)
                    advance(1)

    def _fresh(
        self, cases: list[Case], digests: list[str], views: Callable[[str], Sequence[View]]
    ) -> Iterator[Encoded | Failure]:
        """Passes are filled across cases, so a result waits until its last row is out."""
        size = self._hardware.images_at_once
        waiting: deque[tuple[str, Pixels | Failure, dict[View, int]]] = deque()
        images: list[Tensor] = []
        rows: deque[Tensor] = deque()
        loaded = zip(cases, digests, load_cases(cases, self._preprocessing), strict=True)
        for item in chain(loaded, [None]):
            if item:
                case, digest, pixels = item
                counts: dict[View, int] = {}
                if isinstance(pixels, Pixels) and _digest(case) != digest:
                    pixels = _CHANGED
                if isinstance(pixels, Pixels):
                    for view in views(digest):
                        shown = torch.from_numpy(np.array(show(pixels.images, view, digest)))
                        images.extend(shown)
                        counts[view] = len(shown)
                waiting.append((digest, pixels, counts))
            while len(images) >= size or (images and item is None):
                rows.extend(self._pass(images[:size]))
                del images[:size]
            while waiting and sum(waiting[0][2].values()) <= len(rows):
                digest, pixels, counts = waiting.popleft()
                done = {v: torch.stack([rows.popleft() for _ in range(counts[v])]) for v in counts}
                yield pixels if isinstance(pixels, Failure) else self._keep(digest, pixels, done)

    def _pass(self, images: list[Tensor]) -> Tensor:
        if self._backbone is None:
            return torch.stack(images)
        # Kernels vary with the batch's size, so a fixed size makes results independent of it.
        padding = images[:1] * (self._hardware.images_at_once - len(images))
        with torch.no_grad():
            output: Tensor = self._backbone(torch.stack(images + padding).to(self._hardware.device))
        stored = torch.float32 if self._hardware.dtype == torch.float32 else torch.float16
        return output[: len(images)].to(stored).cpu()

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
