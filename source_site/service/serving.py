"""`serve`: nginx in front, the SuperLink on loopback, and the ServerApp in this process."""

import logging
import os
import signal
import socket
import threading
from concurrent.futures import Future, wait
from ipaddress import ip_address
from pathlib import Path
from typing import NoReturn

from shared.console.messages import note
from shared.errors import Refusal, WrongUsage
from shared.service import processes
from shared.service.locks import sole_instance
from source_site.service.confinement import can_read, confine
from source_site.service.folder import ServiceFolder
from source_site.service.gateway import Address, configuration, prepare_gateway
from source_site.service.link import Link, running_link
from source_site.service.server_app import admit, server_app
from source_site.service.status import certificate_fault


def serve(listen: str | None = None, port: int | None = None) -> NoReturn:
    """Serve until stopped. From here on, this process can read only the service folder."""
    folder = ServiceFolder.open()
    setup = folder.setup()
    address = _address(listen, setup.invitation.host)
    port = port or setup.invitation.port
    programs = [processes.find_nginx(), processes.installed("flower-superlink")]
    confine([folder.root, *map(Path, programs)], [folder.state])
    _require_separation(setup.private, address)
    if fault := certificate_fault(folder):
        note(fault)

    os.environ["no_proxy"] = "*"
    os.chdir(folder.state)
    logging.getLogger("flwr").setLevel(logging.ERROR)
    processes.end_quietly_on_signals()
    with sole_instance(folder.lock, "source-site serve"):
        _require_free(address, port)
        while True:
            _serve_on_one_link(folder, address, port)
            note("A removed hospital was enrolled again, so every hospital reconnects.")


def _serve_on_one_link(folder: ServiceFolder, address: Address, port: int) -> None:
    """Until the ServerApp ends."""
    link_log, gateway_log = folder.state / "superlink.log", folder.state / "nginx.log"
    with running_link(folder.state, link_log) as (superlink, link):
        # First, so that no enrolled hospital is told that it is not.
        admit(link, folder.hospitals())
        app = _start_app(folder, link)
        certificate = folder.certificate_file.read_bytes()
        command = prepare_gateway(folder, configuration(address, port, link.port))
        with processes.running(command, gateway_log) as nginx:
            note(f"Serving {folder.setup().invitation.address} on {address}, port {port}.")
            while True:
                wait([app], timeout=1)
                _require_alive("The SuperLink", superlink, link_log)
                _require_alive("nginx", nginx, gateway_log)
                if app.done():
                    return app.result()
                if (renewed := folder.certificate_file.read_bytes()) != certificate:
                    certificate = renewed
                    nginx.send_signal(signal.SIGHUP)
                    note("Now using the renewed certificate.")


def _start_app(folder: ServiceFolder, link: Link) -> Future[None]:
    """In a thread that cannot delay our exit: Flower waits for ever for a dead SuperLink."""
    grid, context = link.start_run()
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            server_app(folder, link)(grid, context)
            grid.close()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _address(listen: str | None, host: str) -> Address:
    if listen is None:
        local = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}
        listen = local.get(host, "::" if ":" in host else "0.0.0.0")
    try:
        return ip_address(listen)
    except ValueError:
        raise WrongUsage(f"--listen takes an IP address of this machine, not {listen}.") from None


def _require_separation(private: tuple[Path, ...], address: Address) -> None:
    exposed = [path for path in private if can_read(path)]
    if exposed and not address.is_loopback:
        raise Refusal(
            f"The network process would be able to read {exposed[0]}, which holds scans or the "
            "signing key. Run `serve` under an account of its own, as docs/deployment.md shows."
        )


def _require_free(address: Address, port: int) -> None:
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        socket.create_server((str(address), port), family=family).close()
    except OSError as error:
        raise Refusal(
            f"Cannot listen on {address}, port {port}: {os.strerror(error.errno or 0)}. "
            "Stop what is using it, or choose another with --listen and --port."
        ) from None


def _require_alive(name: str, process: processes.Process, log: Path) -> None:
    if process.poll() is not None:
        raise Refusal(
            f"{name} stopped. Nothing is lost: run `source-site serve` again. "
            f"The last line of {log} is: {processes.last_line(log)}"
        )
    processes.trim(log)
