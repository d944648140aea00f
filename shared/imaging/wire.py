"""Messages between a command and its decoding processes: JSON and raw bytes, never a pickle."""

import json
import struct
from typing import IO, Any

_LENGTHS = struct.Struct("<QQ")


def send(pipe: IO[bytes], message: Any, payload: bytes = b"") -> None:
    encoded = json.dumps(message).encode()
    pipe.write(_LENGTHS.pack(len(encoded), len(payload)) + encoded)
    pipe.write(payload)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[Any, bytearray]:
    lengths = _LENGTHS.unpack(_exactly(pipe, _LENGTHS.size))
    return json.loads(_exactly(pipe, lengths[0])), _exactly(pipe, lengths[1])


def _exactly(pipe: IO[bytes], length: int) -> bytearray:
    content = pipe.read(length)
    if len(content) < length:
        raise EOFError
    return bytearray(content)
