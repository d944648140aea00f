"""Whole processes, timed in site folders of their own.

Nothing here imports torch: a child's peak memory would include its parent's.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
PROGRAMS = {
    "source-site": "source_site.cli",
    "target-site": "target_site.cli",
    "bundle-audit": "shared.audit.cli",
    "two-site-demo": "shared.demo.cli",
}


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_megabytes: int
    output: str

    @property
    def figures(self) -> dict:
        times = {"seconds": round(self.seconds, 2), "cpu_seconds": round(self.cpu_seconds, 2)}
        return times | {"peak_megabytes": self.peak_megabytes}


@dataclass(frozen=True)
class Bench:
    """A working folder with both sites' homes in it."""

    folder: Path
    device: str = "cpu"

    @property
    def environment(self) -> dict[str, str]:
        here = [str(HERE.parent), os.environ.get("PYTHONPATH", "")]
        return os.environ | {
            "SOURCE_SITE_HOME": str(self.folder / "source"),
            "TARGET_SITE_HOME": str(self.folder / "target"),
            "PYTHONPATH": os.pathsep.join(filter(None, here)),
            **({"CUDA_VISIBLE_DEVICES": ""} if self.device == "cpu" else {}),
        }

    def emptied(self) -> "Bench":
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        return self

    def start(self, line: list[str], **options) -> subprocess.Popen:
        return subprocess.Popen(
            line, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, **options
        )

    def time(self, line: list[str]) -> Finished:
        output, errors = self.folder / "output.txt", self.folder / "errors.txt"
        with output.open("w") as stdout, errors.open("w") as stderr:
            started = time.perf_counter()
            process = self.start(line, stdout=stdout, stderr=stderr)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{' '.join(line[1:])} failed:\n{errors.read_text()}")
        busy = usage.ru_utime + usage.ru_stime
        return Finished(seconds, busy, usage.ru_maxrss * 1024 // 10**6, output.read_text())

    def run(self, program: str, *arguments: object) -> Finished:
        return self.time(command_line(program, *arguments))

    def call(self, function: str, *arguments: object, **keywords: object) -> Finished:
        """Call `module.function` in a fresh interpreter. A JSON-able result is its last line."""
        module, _, name = function.rpartition(".")
        script = (
            f"import json; from pathlib import PosixPath; from {module} import {name}\n"
            f"result = {name}(*{arguments!r}, **{keywords!r})\n"
            "if isinstance(result, dict): print(json.dumps(result))"
        )
        return self.time([sys.executable, "-c", script])

    def ask(self, function: str, *arguments: object) -> dict:
        return json.loads(self.call(function, *arguments).output.splitlines()[-1])

    def trust(self, bundle: Path) -> None:
        from shared.keys.public import PublicKey

        key = self.folder / bundle.with_suffix(".pub")
        self.run(
            "target-site", "trust", "add", key, "--fingerprint", PublicKey.read(key).fingerprint
        )


def command_line(program: str, *arguments: object) -> list[str]:
    """What the installed script does, so that a checkout that is not installed will do too."""
    start = f"import sys; sys.argv[0] = {program!r}; from {PROGRAMS[program]} import main; main()"
    return [sys.executable, "-c", start, *map(str, arguments)]


def machine() -> str:
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    facts = dict(map(str.strip, line.split(":", 1)) for line in details.splitlines() if ":" in line)
    name, flags = facts.get("model name", platform.processor()), facts.get("flags", "").split()
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    units = [it for it in ("amx_bf16", "avx512_bf16", "avx512_vnni") if it in flags]
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return ", ".join([name, f"{cores} core{'s' * (cores != 1)}", *units])


def parser_for(description: str, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--results", type=absolute, default=HERE / "results", metavar="DIR")
    parser.add_argument("--work", type=absolute, default=HERE / "work" / name, metavar="DIR")
    return parser


def absolute(path: str) -> Path:
    return Path(path).resolve()


def save(path: Path, results: dict) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")


def markdown(header: list[str], rows: list[list[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
