"""A site's log. Each line holds the hash of the line before it, and a head file the last one's.

An edited, removed or reordered line breaks the chain. Someone who can write the site's folder
can rebuild it all, which shows only against a hash that was noted elsewhere.
"""

import hashlib
import json
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError
from pydantic_core import to_jsonable_python

from shared.errors import WrongUsage
from shared.schema import Record
from shared.storage.home import Home
from shared.storage.records import load_record, now, save_record

_BEFORE_THE_FIRST = "0" * 64


class Entry(Record):
    format_version: Literal[1] = 1
    number: int
    time: str
    event: str
    facts: dict[str, JsonValue]
    previous: str


class _Head(Record):
    format_version: Literal[1] = 1
    entries: int = 0
    size: int = 0
    last: str = _BEFORE_THE_FIRST

    def after(self, line: bytes, size: int) -> "_Head":
        return _Head(entries=self.entries + 1, size=size, last=_hash(line))


@dataclass(frozen=True)
class Verdict:
    entries: int
    last: str
    """The hash of the last line, which vouches for all lines."""
    problems: tuple[str, ...]


@dataclass(frozen=True)
class Review:
    entries: tuple[Entry, ...]
    verdict: Verdict


def log_file(home: Home) -> Path:
    return home.folder("log") / "log.jsonl"


def record(home: Home, event: str, **facts: object) -> None:
    """Append an entry, in a time that does not grow with the log."""
    written = to_jsonable_python(_encodable(facts))
    with home.locked("log"):
        head = load_record(_head_file(home), _Head)
        log_file(home).touch(mode=0o600)
        with log_file(home).open("a+b") as file:
            file.seek(head.size)
            # A writer that was killed leaves a whole line past the head, or a part of one.
            for line in file.readlines():
                if not line.endswith(b"\n"):
                    file.truncate(file.seek(-len(line), os.SEEK_END))
                elif (entry := _parse(line)) and entry.previous == head.last:
                    head = head.after(line, head.size + len(line))
            if file.seek(0, os.SEEK_END) != head.size:
                # The log was edited, and may end in the middle of a line.
                file.write(b"\n")
            entry = Entry(
                number=head.entries + 1, time=now(), event=event, facts=written, previous=head.last
            )
            line = entry.model_dump_json().encode() + b"\n"
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            save_record(_head_file(home), head.after(line, file.tell()))


def entries(home: Home) -> Iterator[Entry]:
    """Every readable entry, oldest first. Only `verify` says whether they can be believed."""
    return filter(None, map(_parse, _lines(home)))


def verify(home: Home, noted: str | None = None) -> Verdict:
    """`noted` is an earlier verdict's last hash, which the chain must still contain."""
    if noted is not None and not re.fullmatch("[0-9a-f]{64}", noted):
        raise WrongUsage("A noted hash has 64 hex digits. Give all of it, as `log` printed it.")
    with home.locked("log"):
        head = load_record(_head_file(home), _Head)
        problems, last, count = [], _BEFORE_THE_FIRST, 0
        missing = {head.last, noted or last} - {last}
        for count, line in enumerate(_lines(home), start=1):
            entry = _parse(line)
            if entry is None:
                problems.append(f"line {count} is not an entry")
            elif entry.previous != last:
                problems.append(f"the chain breaks before line {count}")
            last = _hash(line)
            missing.discard(last)
    if head.last in missing:
        problems.append(f"entry {head.entries}, the last one written, was changed or removed")
    if count > 1 and not head.entries:
        problems.append("the head file, which shows that no last line was removed, is gone")
    if noted in missing:
        problems.append("no line has the hash that was noted")
    return Verdict(count, last, tuple(problems))


def review(
    home: Home, *, last: int | None = None, find: str = "", noted: str | None = None
) -> Review:
    """Verify the whole log, and return the `last` of its entries that mention `find`."""
    wanted = json.dumps(find, ensure_ascii=False)[1:-1].casefold()
    chosen = (it for it in entries(home) if wanted in it.model_dump_json().casefold())
    return Review(tuple(deque(chosen, last)), verify(home, noted and noted.strip().lower()))


def _head_file(home: Home) -> Path:
    return log_file(home).with_name("head.json")


def _lines(home: Home) -> Iterator[bytes]:
    if log_file(home).exists():
        with log_file(home).open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))


def _parse(line: bytes) -> Entry | None:
    try:
        return Entry.model_validate_json(line)
    except ValidationError:
        return None


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def _encodable(value: object) -> object:
    """A file name, and so a case's, need not be valid Unicode."""
    if isinstance(value, str | Path):
        return str(value).encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return value
