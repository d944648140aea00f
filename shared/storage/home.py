"""The one private folder in which a site keeps its keys, runs, bundles and caches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import typer

from shared.console.messages import note

Role = Literal["source", "target"]


@dataclass(frozen=True)
class Home:
    role: Role
    root: Path

    @classmethod
    def of(cls, role: Role, root: Path | None = None) -> Self:
        """Open `root`, else `<ROLE>_SITE_HOME`, else the user's application folder."""
        named = root or os.environ.get(f"{role.upper()}_SITE_HOME")
        path = Path(named or typer.get_app_dir(f"cp3net-{role}-site")).expanduser().absolute()
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)
        return cls(role, path)

    @property
    def command(self) -> str:
        return f"{self.role}-site"

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Take turns with other commands at this site. A killed holder releases the lock."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder("locks") / name)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            note(f"Waiting for another {self.command} command to finish with {name}.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
