"""The on-disk cache of encoded scans. A damaged entry is a missing one."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from shared.console.messages import note
from shared.errors import Refusal
from shared.storage.home import Home

_FILE = "encoded-1.sqlite"
_SECONDS_BETWEEN_WRITES = 1
_MOST_UNWRITTEN_BYTES = 64 << 20
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, size INTEGER, time REAL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);
    CREATE INDEX IF NOT EXISTS by_time ON uses (time);
"""


class Cache:
    """Holds at most `capacity` bytes, and drops what was used longest ago."""

    def __init__(self, database: sqlite3.Connection, capacity: int) -> None:
        self._database, self._capacity = database, capacity
        self._new: dict[bytes, bytes] = {}
        self._new_bytes = 0
        self._used: list[bytes] = []
        self._written_at = time.monotonic()
        self.damaged = False
        self._size = 0
        with self._surviving_damage():
            database.executescript(_SCHEMA)
            self._size = self.usage()[1]

    def usage(self) -> tuple[int, int]:
        """Entries and bytes."""
        entries, size = self._database.execute("SELECT count(*), total(size) FROM uses").fetchone()
        return entries, int(size)

    def __contains__(self, key: bytes) -> bool:
        with self._surviving_damage():
            return any(self._database.execute("SELECT 1 FROM uses WHERE key = ?", [key]))
        return False

    def get(self, key: bytes) -> bytes | None:
        with self._surviving_damage():
            query = "SELECT checksum, value FROM entries WHERE key = ?"
            for checksum, value in self._database.execute(query, [key]).fetchall():
                if isinstance(value, bytes) and zlib.crc32(value, zlib.crc32(key)) == checksum:
                    self._used.append(key)
                    return value
        return None

    def put(self, key: bytes, value: bytes) -> None:
        self._new[key] = value
        self._new_bytes += len(value)
        overdue = time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES
        if overdue or self._new_bytes > _MOST_UNWRITTEN_BYTES:
            self.write()

    def write(self) -> None:
        now, new, used = time.time(), self._new, self._used
        self._size += self._new_bytes
        self._new, self._new_bytes, self._used = {}, 0, []
        with self._surviving_damage(), self._database as database:
            database.executemany(
                "REPLACE INTO entries VALUES (?, ?, ?)",
                [(key, zlib.crc32(value, zlib.crc32(key)), value) for key, value in new.items()],
            )
            database.executemany(
                "REPLACE INTO uses VALUES (?, ?, ?)", [(k, len(v), now) for k, v in new.items()]
            )
            database.executemany("UPDATE uses SET time = ? WHERE key = ?", [(now, k) for k in used])
            if self._size > self._capacity:
                self._evict()
        self._written_at = time.monotonic()

    def _evict(self) -> None:
        self._size, stale = self.usage()[1], []
        for key, size in self._database.execute("SELECT key, size FROM uses ORDER BY time"):
            if self._size <= 0.9 * self._capacity:
                break
            stale.append([key])
            self._size -= size
        self._database.executemany("DELETE FROM uses WHERE key = ?", stale)
        self._database.executemany("DELETE FROM entries WHERE key = ?", stale)

    @contextmanager
    def _surviving_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise Refusal(
                    "The disk is full, so the cache could not grow. Earlier results are intact. "
                    "Free some space, for example with `cache clear`, and run the command again."
                ) from None
            self.damaged = True


def cache_path(home: Home) -> Path:
    return home.folder("cache") / _FILE


@contextmanager
def open_cache(home: Home, gigabytes: float) -> Iterator[Cache]:
    path = cache_path(home)
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, timeout=120)) as database:
        cache = Cache(database, int(gigabytes * 1e9))
        try:
            yield cache
        finally:
            cache.write()
    if cache.damaged:
        note("The cache was damaged, so it was emptied. No result depends on it.")
        path.unlink(missing_ok=True)
