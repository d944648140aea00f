"""The on-disk cache of encoded scans. A damaged entry is a missing one."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shared.console.messages import note
from shared.errors import Refusal
from shared.storage.home import Home, Role
from shared.storage.settings import load_settings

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
        with self._surviving_damage():
            database.executescript(_SCHEMA)
        self._size = self.usage()[1]

    def usage(self) -> tuple[int, int]:
        """Entries and bytes."""
        entries = size = 0
        with self._surviving_damage():
            query = "SELECT count(*), total(size) FROM uses"
            entries, size = self._database.execute(query).fetchone()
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
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            cause = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if cause in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
                raise Refusal(
                    "The disk is full or failing, so the cache could not be written. Earlier "
                    "results are intact. Free some space, for example with `cache clear`, and run "
                    "the command again."
                ) from None
            # What another command keeps locked, or has cleared, is merely not cached this time.
            self.damaged |= cause != sqlite3.SQLITE_BUSY and not _was_cleared(error)


@dataclass(frozen=True)
class CacheUsage:
    path: Path
    entries: int
    """One for each case, view and backbone."""
    size: int
    """In bytes on the disk."""
    capacity: int


def cache_path(home: Home) -> Path:
    return home.folder("cache") / _FILE


@contextmanager
def open_cache(home: Home, gigabytes: float) -> Iterator[Cache]:
    path = cache_path(home)
    with closing(_connect(path)) as database:
        unusable = Cache(database, 0).damaged
    if unusable:
        _discard(path)
    with closing(_connect(path)) as database:
        cache = Cache(database, int(gigabytes * 1e9))
        try:
            yield cache
        finally:
            cache.write()
    if cache.damaged:
        _discard(path)


def cache_usage(role: Role) -> CacheUsage:
    home = Home.of(role)
    gigabytes, path = load_settings(home).cache_gigabytes, cache_path(home)
    with open_cache(home, gigabytes) as cache:
        entries, size = cache.usage()[0], path.stat().st_size
    return CacheUsage(path, entries, size, int(gigabytes * 1e9))


def clear_cache(role: Role) -> int:
    """Return the bytes freed. This needs no free space, and harms no command that is running."""
    freed = 0
    for path in Home.of(role).folder("cache").glob("encoded-*"):
        with suppress(FileNotFoundError):
            freed += path.stat().st_size
            path.unlink()
    return freed


def _connect(path: Path) -> sqlite3.Connection:
    path.touch(mode=0o600)
    return sqlite3.connect(path, timeout=120)


def _discard(path: Path) -> None:
    note("The cache was damaged, so it was emptied. No result depends on it.")
    path.unlink(missing_ok=True)


def _was_cleared(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY_DBMOVED
