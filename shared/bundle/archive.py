"""The ZIP container. Its every byte follows from the three members, so it can hide nothing."""

import struct
import zlib
from collections.abc import Sequence

from shared.bundle.faults import BadBundle

Bytes = bytes | memoryview

WEIGHTS, MANIFEST, SIGNATURE = "model.safetensors", "manifest.json", "model.sig"
MOST_BYTES = {WEIGHTS: 512 * 2**20, MANIFEST: 4 * 2**20, SIGNATURE: 4096}
"""The members, in their order, with their limits."""

# The field that zipalign uses. It starts the weights at byte 64, so tensors are read in place.
_EXTRA = {WEIGHTS: struct.pack("<HHH11x", 0xD935, 13, 64), MANIFEST: b"", SIGNATURE: b""}
_LOCAL_BYTES, _ENTRY_BYTES, _END_BYTES = 30, 46, 22
_SIZE_IN_ENTRY = 24
_VERSION_NEEDED, _MADE_ON_UNIX, _JANUARY_1980, _PRIVATE_FILE = 10, 0x030A, 0x21, 0o100600 << 16

DIRECTORY_BYTES = sum(_ENTRY_BYTES + len(name) for name in MOST_BYTES) + _END_BYTES
OVERHEAD_BYTES = DIRECTORY_BYTES + sum(
    _LOCAL_BYTES + len(name) + len(extra) for name, extra in _EXTRA.items()
)


def pack(weights: Sequence[Bytes], manifest: bytes, signature: bytes) -> bytes:
    """The weights come in pieces, so that they are copied only once."""
    members: dict[str, Sequence[Bytes]] = {
        WEIGHTS: weights,
        MANIFEST: [manifest],
        SIGNATURE: [signature],
    }
    headers, directory = _frame(members)
    pieces = [piece for name in members for piece in (headers[name], *members[name])]
    return b"".join([*pieces, directory])


def member_sizes(tail: Bytes, file_bytes: int) -> dict[str, int]:
    """Judge a file by its length and its last `DIRECTORY_BYTES`, before the rest is read."""
    sizes, position = {}, 0
    for name, most in MOST_BYTES.items():
        end = position + _ENTRY_BYTES + len(name)
        if len(tail) != DIRECTORY_BYTES or tail[end - len(name) : end] != name.encode():
            raise BadBundle(
                "it does not end with the list of a bundle's three members, "
                "so it is cut off, added to, repacked or another kind of file"
            )
        (sizes[name],) = struct.unpack_from("<I", tail, position + _SIZE_IN_ENTRY)
        if sizes[name] > most:
            raise BadBundle(f"its {name} is over the limit of {most:,} bytes")
        position = end
    expected = sum(sizes.values()) + OVERHEAD_BYTES
    if file_bytes != expected:
        raise BadBundle(f"it has {file_bytes:,} bytes, but its members account for {expected:,}")
    return sizes


def unpack(content: bytes) -> dict[str, memoryview]:
    """Return views of the members, if packing them again gives `content`."""
    whole, position = memoryview(content), 0
    found_headers, members = {}, {}
    for name, size in member_sizes(whole[-DIRECTORY_BYTES:], len(content)).items():
        start = position + _LOCAL_BYTES + len(name) + len(_EXTRA[name])
        found_headers[name], members[name] = whole[position:start], whole[start : start + size]
        position = start + size
    headers, directory = _frame({name: [member] for name, member in members.items()})
    if found_headers != headers or whole[position:] != directory:
        raise BadBundle("it is altered or damaged: its ZIP headers do not match its members")
    return members


def _frame(members: dict[str, Sequence[Bytes]]) -> tuple[dict[str, bytes], bytes]:
    """Each member's local header, and the central directory (PKWARE APPNOTE, section 4.3)."""
    headers, entries, offset = {}, b"", 0
    for name, pieces in members.items():
        size, checksum, extra = sum(map(len, pieces)), 0, _EXTRA[name]
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        common = struct.pack(
            "<H6xH3IH", _VERSION_NEEDED, _JANUARY_1980, checksum, size, size, len(name)
        )
        headers[name] = struct.pack("<4s24sH", b"PK\3\4", common, len(extra))
        headers[name] += name.encode() + extra
        entries += struct.pack(
            "<4sH24s8xII", b"PK\1\2", _MADE_ON_UNIX, common, _PRIVATE_FILE, offset
        )
        entries += name.encode()
        offset += len(headers[name]) + size
    count = len(members)
    return headers, entries + struct.pack(
        "<4s4xHHII2x", b"PK\5\6", count, count, len(entries), offset
    )
