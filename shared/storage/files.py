"""Writes that leave either the old file or the whole new one, readable by its owner alone."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shared.errors import Refusal


@contextmanager
def replacing(path: Path, *, public: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes `path`'s place once the block ends without an error."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise Refusal(f"{path} is not a regular file, and would be replaced. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.new.part")
    try:
        with _claim(partial) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if public:
                    partial.chmod(0o644)
                partial.replace(path)
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_file(path: Path, content: bytes | str, *, public: bool = False) -> None:
    with replacing(path, public=public) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _claim(partial: Path) -> BinaryIO:
    """Create `partial`, after waiting for its writer or removing what a killed one left."""
    while True:
        try:
            descriptor, new = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), True
        except FileExistsError:
            descriptor, new = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), False
        file = os.fdopen(descriptor, "wb")
        fcntl.flock(file, fcntl.LOCK_EX)
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), partial.lstat()):
                if new:
                    return file
                partial.unlink()
        file.close()
