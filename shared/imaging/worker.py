"""The process in which files are parsed and decoded. It ends when its command does."""

import faulthandler
import os
import re
import sys
import warnings
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from shared.imaging import wire
from shared.imaging.limits import MOST_UNPACKED_BYTES, reason_for
from shared.imaging.sources import Source

if TYPE_CHECKING:
    from shared.bundle.manifest import Preprocessing

Reply = tuple[Any, bytes]

# GDCM only prints these, and returns a garbled image. Sound files can have a few spare bytes.
_JPEG_DAMAGE = re.compile(rb"Corrupt JPEG data: (premature end|bad Huffman|\d{3,} extraneous)")


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    printed = _capture_output()
    warnings.simplefilter("ignore")
    _limit_resources()
    wire.send(replies, "ready")
    while True:
        try:
            (job, seconds, arguments), _ = wire.receive(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        # This watchdog is native, so it also ends a decoder that never returns to Python.
        faulthandler.dump_traceback_later(seconds, exit=True)
        reply = _attempt(job, arguments)
        faulthandler.cancel_dump_traceback_later()
        if _JPEG_DAMAGE.search(printed.read() or b"") and job == "pixels":
            reply = {"failure": "its JPEG data is damaged; export it again"}, b""
        wire.send(replies, *reply)


def _capture_output() -> IO[bytes]:
    """Keep what native decoders print out of the replies, without ever making them wait."""
    reading, writing = os.pipe()
    for end in (reading, writing):
        os.set_blocking(end, False)
    for stream in (1, 2):
        os.dup2(writing, stream)
    return os.fdopen(reading, "rb", buffering=0)


def _limit_resources() -> None:
    if sys.platform == "linux":
        import resource

        # A core dump would hold patients' scans.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (4 * MOST_UNPACKED_BYTES,) * 2)


def _attempt(job: str, arguments: list[Any]) -> Reply:
    try:
        if job == "headers":
            return [_attempt("header", each)[0] for each in arguments], b""
        return _header(*arguments) if job == "header" else _pixels(*arguments)
    except ImportError as error:
        return {"missing": error.name}, b""
    except Exception as error:
        return {"failure": reason_for(error)}, b""


def _header(kind: str, path: str) -> Reply:
    if kind == "nifti":
        from shared.imaging.nifti import read_details

        return read_details(Path(path)), b""
    from shared.imaging.dicom.header import read_frames

    return {"frames": read_frames(Path(path))}, b""


def _pixels(paths: list[str], source: list[Any], settings: str, at: int | None) -> Reply:
    from shared.imaging.decoding import decode, decode_original

    case = ([Path(path) for path in paths], Source.from_json(source), _preprocessing(settings))
    if at is not None:
        grey, frame = decode_original(*case, at)
        return {"shape": grey.shape, "frame": frame}, grey.tobytes()
    pixels = decode(*case)
    facts = [pixels.slice_names, pixels.concern, pixels.slices]
    return {"shape": pixels.images.shape, "facts": facts}, pixels.images.tobytes()


@lru_cache(maxsize=4)
def _preprocessing(settings: str) -> "Preprocessing":
    from shared.bundle.manifest import Preprocessing

    return Preprocessing.model_validate_json(settings)


if __name__ == "__main__":
    main()
