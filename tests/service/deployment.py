"""A real source and real hospitals on loopback. Set-up goes through the Python API, for speed."""

import json
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from shared.demo.sites import Site
from shared.keys.keyring import pin
from shared.networks.catalogue import NetworkSpec
from shared.service.processes import free_port
from shared.storage.home import Home
from source_site.service import administration
from source_site.service.folder import ServiceFolder
from source_site.service.status import service_status
from target_site.service import membership
from target_site.service.diagnosis import connection_fault
from target_site.service.inbox import Inbox
from target_site.service.sent import sent_log
from tests.bundles import write_bundle


def wait_until(condition, what, seconds=180, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(pause)
    return result


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


class _Party(ExitStack):
    def __init__(self, name, role, folder):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.name, self.folder, self.site = name, folder, Site(name, role, folder)
        self.home = Home.of(role, self.site.home)
        self.process = None

    def acting(self):
        return patch.dict(os.environ, self.site.environment, clear=True)

    def kill(self):
        """Without warning. Its children must end by themselves."""
        children = descendants(self.process.pid)
        self.process.kill()
        self.close()
        wait_until(lambda: not any(map(is_alive, children)), "its children end")


class Source(_Party):
    def __init__(self, folder):
        super().__init__("A", "source", folder)
        self.port, self.releases = free_port(), 0
        self.certify("127.0.0.1", self.port)
        with self.acting():
            self.service = ServiceFolder.open()

    def certify(self, *address):
        with self.acting():
            administration.certify(*address, out=self.folder / "invitation.json")

    def start(self):
        log = self.site.log("serve")
        log.unlink(missing_ok=True)
        self.process = self.enter_context(self.site.start("serve"))

        def serving():
            assert self.process.poll() is None, log.read_text()
            return "Serving" in log.read_text()

        wait_until(serving, "the source serves")
        return self

    def sign(self, backbone="tiny"):
        self.releases += 1
        network = NetworkSpec(backbone=backbone)
        return write_bundle(self.home, self.folder / "bundle.pt", self.releases, network=network)

    def publish(self, path=None):
        with self.acting():
            return administration.publish(path)

    def enrol(self, hospital):
        with self.acting():
            administration.enrol(hospital.name, hospital.folder / "node.pub")

    def remove(self, hospital):
        with self.acting():
            administration.remove(hospital.name)

    def status(self):
        with self.acting():
            return service_status()

    def view_of(self, hospital):
        return next(it for it in self.status().hospitals if it.name == hospital.name)

    def await_receipt(self, hospital, *statuses, seconds=180):
        what = f"{hospital.name} reports {statuses}"
        wait_until(lambda: self.view_of(hospital).status in statuses, what, seconds)


class Hospital(_Party):
    def __init__(self, name, folder, source, **route):
        super().__init__(name, "target", folder)
        self.data, self.inbox = folder / "data", Inbox(self.home)
        self.data.mkdir(exist_ok=True)
        self.accept(source, **route)

    def accept(self, source, **route):
        with self.acting():
            membership.enrol(source.folder / "invitation.json", self.folder / "node.pub", **route)

    def pin(self, source, bundle):
        pin(self.home, source.folder / "bundle.pub", bundle.signer)

    def start(self):
        self.process = self.enter_context(self.site.start("join", "--receipt-minutes", "0"))
        return self

    def fault(self):
        with self.acting():
            return connection_fault(self.home)

    def said(self):
        return self.site.log("join").read_text()

    def sent(self):
        log = sent_log(self.home)
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
