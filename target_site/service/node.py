"""Flower's SuperNode, run by `join` as a process. The target's only use of Flower's internals.

A stock SuperNode hands each message to an executor, which installs and runs the app that the
server sent. This one has no executor and listens on no port: it never downloads that app,
and the installed ClientApp answers. An exception here ends the process; its text is never sent.
"""

import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Context, Message, RecordDict
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, ISOLATION_MODE_PROCESS
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PullMessagesResponse,
)
from flwr.supercore.error import ApiErrorCode, FlowerError
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.client import ProtobufClientInterceptor
from flwr.supercore.run import Run
from flwr.supernode import fleet_http_connection
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from flwr.supernode.nodestate import NodeStateFactory
from flwr.supernode.nodestate.in_memory_nodestate import InMemoryNodeState
from flwr.supernode.start_client_internal import _insert_message, start_client_internal

from shared.errors import Refusal
from shared.service.envelope import read_receipt
from shared.storage.files import write_file
from shared.storage.home import Home
from target_site.service.client_app import client_app
from target_site.service.inbox import Inbox
from target_site.service.membership import Membership, node_key, read_membership
from target_site.service.route import https_client
from target_site.service.sent import log_sent

_RETRIES_BEFORE_DIAGNOSIS = 2
_MOST_PARTS = 16
_QUICK_POLLS, _SECONDS_BETWEEN_QUICK_POLLS = 8, 0.3
_DOWNLOAD_FAILED = (
    "The last download from the source broke off, and is being retried. If this lasts, a blocking "
    "proxy may be cutting off large answers: ask IT to allow 5 MB."
)
_UNUSABLE_PROXY = (
    "HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY names a SOCKS proxy or is malformed. Unset it, "
    "and name the hospital's proxy, if it has one, with `target-site enrol --proxy`."
)


class _InstalledAppState(InMemoryNodeState):
    def __init__(self, factory: NodeStateFactory, home: Home) -> None:
        super().__init__(factory.objectstore_factory.store())
        self._home, self._app = home, client_app(home)

    def set_node_id(self, node_id: int | None) -> None:
        super().set_node_id(node_id)
        write_file(_id_file(self._home), str(node_id))

    def get_run(self, run_id: int) -> Run:
        """The SuperNode downloads a run's app only if it does not know the run."""
        return Run.create_empty(run_id)

    def store_message(self, message: Message) -> str | None:
        """Called once a message's parts are listed, and before they are downloaded."""
        if len(self.object_store) > _MOST_PARTS:
            raise ValueError("the source sent a message with too many parts")
        return super().store_message(message)

    def create_task(self, *_: Any, **__: Any) -> int:
        return 1

    def finish_task(self, task_id: int, sub_status: str, details: str) -> bool:
        """Called only when a message could not be downloaded. The source will send it again."""
        write_file(Inbox(self._home).trouble_file, _DOWNLOAD_FAILED)
        return True

    def get_message_processing_duration(self, message_id: str) -> float:
        """Flower would send this with each reply."""
        return 0.0

    def get_messages_legacy(self, **filters: Any) -> Sequence[Message]:
        """The SuperNode calls this for replies once a message has arrived whole."""
        for heading in super().get_messages_legacy(is_reply=False):
            self._answer(heading.metadata.message_id)
        return super().get_messages_legacy(**filters)

    def _answer(self, message_id: str) -> None:
        store = self.object_store
        message = pull_and_inflate_object_from_tree(
            store.get_object_tree(message_id),
            lambda object_id: store.get(object_id) or b"",
            store.delete,
            return_type=Message,
        )
        message.metadata.__dict__["_message_id"] = message_id
        context = Context(message.metadata.run_id, self.get_node_id(), {}, RecordDict(), {})
        reply = self._app(message, context)
        parts = [part.deflate() for part in get_all_nested_objects(reply).values()]
        log_sent(self._home, read_receipt(reply), parts)
        _insert_message(reply, self, store)


class _Client(FleetHttpClient):
    def __init__(self, membership: Membership, steps: Sequence[ProtobufClientInterceptor]) -> None:
        url = f"https://{membership.invitation.address}"
        try:
            super().__init__(url, interceptors=steps, verify=membership.trust())
        except (ImportError, ValueError, httpx.InvalidURL):
            raise Refusal(_UNUSABLE_PROXY) from None
        self._client = https_client(membership)
        self._is_in_conversation = True

    def PullMessages(self, request: PullMessagesRequest) -> PullMessagesResponse:
        """Finding nothing, the SuperNode sleeps for 3 s. One message is mostly followed by more."""
        for _ in range(_QUICK_POLLS if self._is_in_conversation else 0):
            if (response := super().PullMessages(request)).messages_list:
                return response
            time.sleep(_SECONDS_BETWEEN_QUICK_POLLS)
        response = super().PullMessages(request)
        self._is_in_conversation = bool(response.messages_list)
        return response


def knock(home: Home, *, end_old_session: bool = False) -> bool:
    """Whether the source knows this site's key. Raises `httpx.HTTPError` if it cannot be asked.

    The source checks the key before it refuses an impossible heartbeat, so nothing changes.
    """
    key = node_key(home)
    impossible = ActivateNodeRequest(
        public_key=public_key_to_bytes(key.public_key()),
        heartbeat_interval=HEARTBEAT_MIN_INTERVAL - 1,
    )
    with _Client(read_membership(home), [NodeAuthHttpInterceptor(key, key.public_key())]) as client:
        try:
            client.ActivateNode(impossible)
        except httpx.HTTPStatusError as refusal:
            error = FlowerError.from_json(refusal.response.text)
            if error and error.code == ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED:
                return False
            if not error or error.code != ApiErrorCode.FLEET_INVALID_HEARTBEAT_INTERVAL:
                raise
        except ValueError:
            raise httpx.DecodingError("not the source's answer") from None
        else:
            raise httpx.DecodingError("not the source's answer")
        if end_old_session:
            # Else a node that was killed is refused until the source misses its heartbeats.
            with suppress(FileNotFoundError, ValueError, httpx.HTTPStatusError):
                old = int(_id_file(home).read_text())
                client.DeactivateNode(DeactivateNodeRequest(node_id=old))
    return True


def _id_file(home: Home) -> Path:
    return home.folder("service") / "node-id"


def main() -> None:
    home = Home.of("target")
    membership, key = read_membership(home), node_key(home)
    logging.getLogger("flwr").setLevel(logging.WARNING)
    # Without its heartbeat thread the node would run on, unseen by the source.
    threading.excepthook = lambda _: os._exit(1)

    class Client(_Client):
        @classmethod
        def from_server_address(cls, *_: Any, **options: Any) -> "Client":
            return cls(membership, options["interceptors"])

    vars(fleet_http_connection)["FleetHttpClient"] = Client
    factory = NodeStateFactory(ObjectStoreFactory())
    factory.state_instance = _InstalledAppState(factory, home)
    start_client_internal(
        state_factory=factory,
        server_address=membership.invitation.address,
        node_config={},
        insecure=False,
        authentication_keys=(key, key.public_key()),
        max_retries=_RETRIES_BEFORE_DIAGNOSIS,
        isolation=ISOLATION_MODE_PROCESS,
        runtime_dependency_install=False,
    )


if __name__ == "__main__":
    main()
