"""The demonstration's delivery by the service: nginx, a SuperLink and a SuperNode on loopback."""

import shutil
import time
from dataclasses import dataclass

from shared.bundle.store import kept_path
from shared.console.messages import say
from shared.demo.sites import Site
from shared.errors import Refusal
from shared.service.processes import Process, free_port, last_line
from shared.service.protocol import Status
from shared.storage.home import Home

_SECONDS_TO_WAIT = 1800


@dataclass
class _Service:
    site: Site
    command: str
    process: Process
    lines_shown: int = 0

    def relay(self) -> list[str]:
        log = self.site.log(self.command)
        if self.process.poll() is not None:
            raise Refusal(f"`{self.site.program} {self.command}` stopped: {last_line(log)}")
        lines = log.read_text().split("\n")[self.lines_shown : -1]
        self.lines_shown += len(lines)
        for line in lines:
            say(f"[{self.site.name}] {line}")
        return lines


def deliver_by_service(a: Site, b: Site) -> None:
    """Leave at B, as bundle.pt and adapted.pt, what it received and what it made of that."""
    a.show("certify", "--host", "127.0.0.1", "--port", str(free_port()))
    shutil.copy(a.folder / "invitation.json", b.folder)
    b.show("enrol", "invitation.json")
    shutil.copy(b.folder / "node.pub", a.folder)
    a.show("hospitals", "enrol", b.name, "node.pub")
    a.show("publish", "bundle.pt")

    say(f"\n[{a.name}] $ source-site serve &")
    with a.start("serve") as server:
        serving = _Service(a, "serve", server)
        _follow([serving], until=["Serving "])
        say(f"\n[{b.name}] $ target-site join --receipt-minutes 0 &")
        with b.start("join", "--receipt-minutes", "0") as node:
            last_receipts = [it for it in Status if it.is_fault or it == Status.FINISHED]
            endings = [f"{b.name}: {status}" for status in last_receipts]
            _follow([_Service(b, "join", node), serving], until=endings)
            b.show("status")
            a.show("status")
            model = b.status()["models"][-1]

    home = Home.of("target", b.home)
    shutil.copy(kept_path(home, model["identity"]), b.folder / "bundle.pt")
    shutil.copy(kept_path(home, model["adapted"]), b.folder / "adapted.pt")


def _follow(services: list[_Service], until: list[str]) -> None:
    """Show what the services say, until a line begins in one of the given ways."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while time.monotonic() < deadline:
        news = [line for service in services for line in service.relay()]
        if any(line.startswith(tuple(until)) for line in news):
            return
        time.sleep(0.5)
    logs = " and ".join(str(service.site.log(service.command)) for service in services)
    raise Refusal(f"The exchange did not finish in {_SECONDS_TO_WAIT // 60} minutes. See {logs}.")
