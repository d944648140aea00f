"""What earlier runs learnt of a folder's files, so that only changed ones are read again."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from shared.storage.files import replacing

_FORMAT_VERSION = 1


def stamp_of(status: os.stat_result) -> str:
    """The change time is included because copying tools put the modification time back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class Index:
    """One file of lines for each data folder. Losing it, or any line of it, costs only time."""

    def __init__(self, folder: Path | None, purpose: str, data: Path) -> None:
        self._title = {"format_version": _FORMAT_VERSION, "data": str(data.resolve())}
        name = hashlib.sha256(os.fsencode(data.resolve())).hexdigest()[:32]
        self._path = folder and folder / f"{purpose}-{name}.index"
        self._known: dict[bytes, bytes] = {}
        self._current: dict[bytes, bytes] = {}
        if self._path and _title(self._path) == self._title:
            with self._path.open("rb") as file:
                next(file)
                self._known = {line[:32]: line for line in file}

    def get(self, key: str) -> Any:
        """The value stored under a key, which must cover all that it depends on; else None."""
        digest = _digest(key)
        try:
            value = json.loads(self._known[digest][32:])
        except (KeyError, ValueError):
            return None
        self._current[digest] = self._known[digest]
        return value

    def put(self, key: str, value: object) -> None:
        if self._path:
            digest = _digest(key)
            encoded = json.dumps(value, separators=(",", ":")).encode()
            self._current[digest] = digest + encoded + b"\n"

    def __enter__(self) -> None:
        pass

    def __exit__(self, interruption: object, *_: object) -> None:
        """Save. A complete run forgets what it did not meet, and the folders that have vanished."""
        lines = self._known | self._current if interruption else self._current
        if not self._path or lines == self._known:
            return
        with replacing(self._path) as file:
            file.write(json.dumps(self._title).encode() + b"\n")
            file.writelines(lines.values())
        for other in self._path.parent.glob("*.index"):
            with suppress(OSError):
                if not Path(_title(other).get("data", ".")).exists():
                    other.unlink()


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32].encode()


def _title(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return dict(json.loads(file.readline()))
    except (OSError, ValueError, TypeError):
        return {}
