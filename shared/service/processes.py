"""Child processes that end with their parent."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from shared.errors import Refusal

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_END = 10
_MOST_LOG_BYTES = 20 * 2**20

Process = subprocess.Popen[bytes]


def installed(command: str) -> str:
    """Find one of this installation's commands, whether or not its environment is active."""
    found = shutil.which(command, path=Path(sys.executable).parent) or shutil.which(command)
    if found is None:
        raise Refusal(f"{command} is not beside {sys.executable}. Install cp3net again.")
    return found


def find_nginx() -> str:
    found = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin:/usr/local/sbin")
    if found is None:
        raise Refusal(
            "nginx is not installed, and the service runs behind it. Install it with "
            "`sudo apt install nginx`, `sudo dnf install nginx` or `brew install nginx`."
        )
    return found


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[str | Path],
    log: Path,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Iterator[Process]:
    """Run a child for as long as the block lasts. On Linux it ends even if we are killed."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: 0
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=env,
            cwd=cwd,
            # Ctrl-C reaches only us, so a child's end is never taken for its failure.
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def trim(log: Path) -> None:
    """Keep a child's diagnostic log, which it appends to, from filling the disk."""
    if log.exists() and log.stat().st_size > _MOST_LOG_BYTES:
        shutil.copy(log, log.with_suffix(".old"))
        os.truncate(log, 0)


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def end_quietly_on_signals() -> None:
    """Being stopped is how a service normally ends. Its `with` blocks still unwind."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: sys.exit(0))
