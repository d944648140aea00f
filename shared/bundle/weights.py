"""`model.safetensors`. Its header follows from the manifest, so it is compared, never parsed."""

import json
import math
import struct
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from shared.bundle.archive import Bytes
from shared.bundle.faults import BadBundle
from shared.networks.catalogue import Shapes

Tensors = Mapping[str, NDArray[np.float32]]

_FLOAT32 = np.dtype("<f4")


def encode(tensors: Tensors, shapes: Shapes) -> list[Bytes]:
    """Return the member in pieces that share the tensors' memory."""
    found = {name: tensor.shape for name, tensor in tensors.items()}
    if wrong := sorted({name for name, _ in found.items() ^ shapes.items()}):
        raise BadBundle(f"{len(wrong)} tensors do not fit the network, first {wrong[0]}")
    flat = (np.ascontiguousarray(tensors[name], _FLOAT32).reshape(-1) for name in sorted(shapes))
    return [_layout(shapes)[0], *(values.view(np.uint8).data for values in flat)]


def decode(member: memoryview, shapes: Shapes) -> Tensors:
    """Return read-only views of `member`."""
    header, spans = _layout(shapes)
    if member[: len(header)] != header:
        raise BadBundle(
            "its tensors' header is not the one that the declared network fixes: "
            "a tensor is extra, missing, repeated or reshaped, or the header holds something else"
        )
    data, expected = member[len(header) :], max(end for _, end in spans.values())
    if len(data) != expected:
        raise BadBundle(f"its tensors take {len(data):,} bytes, but the network has {expected:,}")
    tensors = {
        name: np.frombuffer(data[start:end], _FLOAT32).reshape(shapes[name])
        for name, (start, end) in spans.items()
    }
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise BadBundle(f"its tensor {name} holds values that are not finite")
    return tensors


def _layout(shapes: Shapes) -> tuple[bytes, dict[str, tuple[int, int]]]:
    spans, offset = {}, 0
    for name in sorted(shapes):
        end = offset + _FLOAT32.itemsize * math.prod(shapes[name])
        spans[name], offset = (offset, end), end
    entries = {
        name: {"dtype": "F32", "shape": shapes[name], "data_offsets": span}
        for name, span in spans.items()
    }
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text, spans
