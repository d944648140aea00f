"""The ServerApp: admits the enrolled hospitals, and gives each connected one a courier.

Each courier has a thread, so a slow or stalled hospital holds up no other.
"""

import threading
import time
from typing import cast

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from shared.console.messages import note
from shared.service.records import now
from source_site.service.board import Board
from source_site.service.courier import Courier
from source_site.service.folder import Hospital, ServiceFolder
from source_site.service.link import Link, LinkGrid, Node

_SECONDS_BETWEEN_ROLL_CALLS = 1
_SECONDS_AFTER_A_FAULT = 30


def admit(link: Link, hospitals: tuple[Hospital, ...]) -> dict[Node, Hospital]:
    """Make the SuperLink's nodes those of the roster. Return the ones that are connected."""
    by_key = {hospital.key: hospital for hospital in hospitals}
    nodes = link.nodes()
    for key in by_key.keys() - {node.key for node in nodes}:
        link.register(key)
    for node in nodes:
        if node.key not in by_key:
            link.unregister(node)
    return {node: by_key[node.key] for node in nodes if node.session and node.key in by_key}


def server_app(folder: ServiceFolder, link: Link) -> ServerApp:
    """It ends only when a removed hospital is enrolled again, which takes a new SuperLink."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, _: Context) -> None:
        board = Board(folder)
        couriers: dict[tuple[Node, Hospital], Courier] = {}
        while True:
            hospitals = folder.hospitals()
            if any(hospital.key in link.spent_keys for hospital in hospitals):
                break
            connected = admit(link, hospitals).items()
            for node, hospital in couriers.keys() - connected:
                couriers.pop((node, hospital)).dismissed.set()
                board.update(hospital.fingerprint, online=False, seen=now())
                note(f"{hospital.name}: offline")
            for node, hospital in connected - couriers.keys():
                board.update(hospital.fingerprint, online=True, seen=now(), clock=None)
                note(f"{hospital.name}: connected")
                courier = Courier(folder, board, cast(LinkGrid, grid), hospital, node.id)
                couriers[node, hospital] = courier
                threading.Thread(target=_persist, args=(courier, hospital), daemon=True).start()
            board.note_refusals()
            time.sleep(_SECONDS_BETWEEN_ROLL_CALLS)
        for courier in couriers.values():
            courier.dismissed.set()

    return app


def _persist(courier: Courier, hospital: Hospital) -> None:
    """Flower raises all sorts of errors on a malformed reply. None may stop the service."""
    while not courier.dismissed.is_set():
        try:
            courier.run()
        except Exception as error:
            if not courier.dismissed.is_set():
                note(f"{hospital.name}: delivery met a {type(error).__name__} and will be retried")
            courier.dismissed.wait(_SECONDS_AFTER_A_FAULT)
