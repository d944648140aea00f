"""A pretend hospital: a working folder and a site folder of its own, and the real commands."""

import json
import os
import shlex
import subprocess
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shared.console.messages import say
from shared.errors import Refusal
from shared.service.processes import Process, installed, running
from shared.storage.home import Role


@dataclass(frozen=True)
class Site:
    name: str
    role: Role
    folder: Path

    @property
    def program(self) -> str:
        return f"{self.role}-site"

    @property
    def home(self) -> Path:
        return self.folder / "site"

    @property
    def environment(self) -> dict[str, str]:
        """Nothing of a real site on this machine applies: no folder, passphrase or proxy."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("SOURCE_SITE_", "TARGET_SITE_", "SOURCE_SERVICE_"))
        }
        return inherited | {f"{self.role.upper()}_SITE_HOME": str(self.home), "no_proxy": "*"}

    def run(self, *arguments: str, program: str | None = None) -> str:
        """Show a command, run it with its progress visible, and return what it printed."""
        command = [program or self.program, *arguments]
        say(f"\n[{self.name}] $ {shlex.join(command)}")
        done = self._call(command)
        if done.returncode:
            raise Refusal(
                f"`{shlex.join(command)}` failed in {self.folder} with code {done.returncode}. "
                f"{done.stdout}".strip()
            )
        return done.stdout

    def show(self, *arguments: str, program: str | None = None) -> None:
        say(self.run(*arguments, program=program).rstrip())

    def start(self, *arguments: str) -> AbstractContextManager[Process]:
        """Run a service for as long as the `with` block lasts."""
        command = [installed(self.program), *arguments]
        return running(command, self.log(arguments[0]), self.environment, self.folder)

    def log(self, service: str) -> Path:
        return self.folder / f"{service}.log"

    def status(self) -> Any:
        return json.loads(self._call([self.program, "status", "--json"]).stdout)

    def _call(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [installed(command[0]), *command[1:]],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
