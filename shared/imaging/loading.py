"""From cases to pixels. A case that cannot be read gives a `Failure`, and harms no other."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shared.bundle.manifest import Preprocessing
from shared.errors import Refusal
from shared.imaging.cases import Case, Failure, Original, Pixels
from shared.imaging.grey import Grey
from shared.imaging.isolation import CRASHED, MOST_WORKERS, ask, in_order
from shared.imaging.limits import Unreadable
from shared.imaging.options import wrong_modality

DECODER_VERSION = 3
"""Raised whenever the same files would give other pixels, which empties every cache."""


def load_cases(
    cases: Iterable[Case], preprocessing: Preprocessing, workers: int = MOST_WORKERS
) -> Iterator[Pixels | Failure]:
    """One result a case, in order. Only a few cases are held at a time."""

    def load(case: Case) -> Pixels | Failure:
        try:
            return _load(case, preprocessing)
        except Unreadable as error:
            return Failure(str(error))

    return in_order(load, cases, workers)


def original(case: Case, at: int, preprocessing: Preprocessing) -> Original:
    """The image behind one of `Pixels.slices`. For a slab of thin slices it is the middle one."""
    try:
        _check(case, preprocessing)
        if case.source.kind == "array":
            from shared.imaging.decoding import decode_original

            grey, frame = decode_original((), case.source, preprocessing, at)
            return Original(grey, None, frame)
        reply, grey = _in_worker(case, preprocessing, at)
    except Unreadable as error:
        raise Refusal(f"{case.id} cannot be shown: {error}.") from None
    planes = case.source.planes
    return Original(grey, case.files[planes[at].file if planes else 0], reply["frame"])


def content_digest(case: Case) -> str:
    """Covers the files' content and every choice that changes the pixels, but no path."""
    digest = hashlib.sha256(json.dumps([case.modality, case.source.to_json()]).encode())
    if (array := case.source.array) is not None:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    for path in () if case.source.failure else case.files:
        try:
            with path.open("rb", buffering=0) as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            # Loading the case will say why.
            digest.update(b"unreadable")
    return digest.hexdigest()


def _check(case: Case, preprocessing: Preprocessing) -> None:
    if reason := case.source.failure or wrong_modality(case.modality, preprocessing.modality):
        raise Unreadable(reason)


def _load(case: Case, preprocessing: Preprocessing) -> Pixels:
    _check(case, preprocessing)
    if case.source.kind == "array":
        from shared.imaging.decoding import decode

        return decode((), case.source, preprocessing)
    reply, images = _in_worker(case, preprocessing, None)
    names, concern, slices = reply["facts"]
    return Pixels(images, tuple(names), concern, tuple(slices))


def _in_worker(case: Case, preprocessing: Preprocessing, at: int | None) -> tuple[Any, Grey]:
    paths = [str(path.absolute()) for path in case.files]
    arguments = [paths, case.source.to_json(), preprocessing.model_dump_json(), at]
    answer = ask("pixels", arguments, len(case.source.planes))
    if answer is None:
        raise Unreadable(CRASHED)
    reply, payload = answer
    if "failure" in reply:
        raise Unreadable(reply["failure"])
    return reply, np.frombuffer(payload, np.uint8).reshape(reply["shape"])
