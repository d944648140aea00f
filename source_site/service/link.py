"""The SuperLink, and a run on it. The source's only use of Flower's internal modules.

The SuperLink is given no executor. Only a holder of its secret can take up a run, and `serve`
runs the installed ServerApp, so even a local user who reaches the Control API runs no code.
It keeps nothing on disk: the service folder is the truth, and a restart begins afresh from it.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from flwr.app import Context
from flwr.cli.build import build_fab_from_files
from flwr.common.serde import context_from_proto, run_from_proto
from flwr.proto import control_pb2, runtime_pb2
from flwr.proto.fab_pb2 import Fab
from flwr.proto.message_pb2 import ConfirmMessageReceivedRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid

from shared.errors import Refusal
from shared.service.processes import Process, free_port, installed, last_line, running
from shared.storage.files import write_file
from source_site.service.certificates import AUTHORITY_LIFETIME, issue, new_authority

_SECONDS_TO_START = 180

# A run must come with an app for the nodes to download. This one holds no code.
APP_WITHOUT_CODE = {
    "pyproject.toml": b"""
        project = { name = "cp3net", version = "1.0.0", description = "", license = "" }
        tool.flwr.app.publisher = "cp3net"
        tool.flwr.app.components = { serverapp = "installed:app", clientapp = "installed:app" }
    """
}


@dataclass(frozen=True)
class Node:
    id: int
    key: str
    session: str | None
    """Differs each time that the node connects. None while it is offline."""


class LinkGrid(HttpGrid):
    """Keeps its run alive until it is closed."""

    def __init__(self, address: str, authority: bytes, token: str) -> None:
        super().__init__(address, root_certificates=authority, token=token)
        self._heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(self._runtime_client))
        self._heartbeat.start()

    def close(self) -> None:
        self._heartbeat.stop()
        super().close()

    def withdraw(self, message_ids: Iterable[str]) -> None:
        """Free messages that will never be answered. Their expiry alone leaves them in memory."""
        for message_id in message_ids:
            self._runtime_client.ConfirmMessageReceived(
                ConfirmMessageReceivedRequest(
                    node=self.node, run_id=self.run.run_id, message_object_id=message_id
                )
            )


class Link:
    """The controls of the SuperLink whose files are in `state`."""

    def __init__(self, state: Path) -> None:
        self.port = int((state / "link-port").read_text())
        self._address = f"127.0.0.1:{self.port}"
        self._authority = (state / "link-authority.pem").read_bytes()
        self._secret = (state / "link-secret").read_bytes()
        self._control = ControlHttpClient.from_server_address(
            self._address, False, self._authority, []
        )
        self.spent_keys: set[str] = set()
        """Of unregistered nodes. This SuperLink will never register them again."""

    def nodes(self) -> list[Node]:
        listed = self._control.ListNodes(control_pb2.ListNodesRequest()).nodes_info
        return [
            Node(
                node.node_id,
                node.public_key.decode(errors="replace"),
                node.last_activated_at if node.status == "online" else None,
            )
            for node in listed
            if node.status != "unregistered"
        ]

    def register(self, key: str) -> None:
        self._control.RegisterNode(control_pb2.RegisterNodeRequest(public_key=key.encode()))

    def unregister(self, node: Node) -> None:
        self._control.UnregisterNode(control_pb2.UnregisterNodeRequest(node_id=node.id))
        self.spent_keys.add(node.key)

    def start_run(self, app: Mapping[str, bytes] = APP_WITHOUT_CODE) -> tuple[LinkGrid, Context]:
        content, _ = build_fab_from_files(app)
        fab = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        self._control.StartRun(control_pb2.StartRunRequest(fab=fab))
        proof = SuperExecAuthHttpInterceptor(
            master_secret=self._secret, protected_methods=["/flwr.proto.Runtime/AcquireTask"]
        )
        with RuntimeHttpClient.from_server_address(
            self._address, False, self._authority, [proof]
        ) as runtime:
            wanted = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
            token = runtime.AcquireTask(wanted).token
        grid = LinkGrid(self._address, self._authority, token)
        task = grid._runtime_client.PullTaskInput(runtime_pb2.PullTaskInputRequest())
        TaskIdentity.task_id = task.task_id
        TaskIdentity.run_id = task.run.run_id
        TaskIdentity.node_id = task.context.node_id
        grid.set_run(run_from_proto(task.run))
        return grid, context_from_proto(task.context)


@contextmanager
def running_link(state: Path, log: Path) -> Iterator[tuple[Process, Link]]:
    """Its certificate and secret are made for this one start, and are used on loopback only."""
    authority, port = new_authority(), free_port()
    write_file(state / "link-authority.pem", authority.public_pem)
    credential = issue(authority, ["localhost", "127.0.0.1"], AUTHORITY_LIFETIME)
    write_file(state / "link.pem", credential.secret_pem)
    write_file(state / "link-secret", secrets.token_bytes(32))
    write_file(state / "link-port", str(port))
    command: list[str | Path] = [
        installed("flower-superlink"),
        *("--host", "127.0.0.1", "--port", str(port), "--isolation", "process"),
        *("--ssl-certfile", state / "link.pem", "--ssl-keyfile", state / "link.pem"),
        *("--ssl-ca-certfile", state / "link-authority.pem"),
        *("--superexec-auth-secret-file", state / "link-secret"),
        *("--enable-supernode-auth", "--disable-runtime-dependency-installation"),
    ]
    settings = {
        "FLWR_HOME": str(state / "flower"),
        "FLWR_LOG_LEVEL": "WARNING",
        # Else glibc keeps the memory of pieces long since delivered.
        "MALLOC_MMAP_THRESHOLD_": str(2**20),
    }
    with running(command, log, os.environ | settings) as process:
        link = Link(state)
        _wait_for(link, process, log)
        try:
            yield process, link
        finally:
            # It has nothing to save, and if asked to stop it waits for our idle connections.
            process.kill()


def _wait_for(link: Link, process: Process, log: Path) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while process.poll() is None and time.monotonic() < deadline:
        try:
            link.nodes()
        except httpx.TransportError:
            time.sleep(0.2)
        else:
            return
    raise Refusal(f"The SuperLink did not start. The last line of {log} is: {last_line(log)}")
