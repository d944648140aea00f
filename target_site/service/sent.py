"""The log of every message that this site sends, written before the message leaves."""

import base64
import json
import os
from collections.abc import Iterable
from pathlib import Path

from shared.service.protocol import Receipt
from shared.storage.home import Home
from shared.storage.records import now


def sent_log(home: Home) -> Path:
    return home.folder("service") / "sent.jsonl"


def log_sent(home: Home, receipt: Receipt, objects: Iterable[bytes]) -> None:
    """`objects` are the message's parts, byte for byte as Flower transmits them."""
    line = {
        "format_version": 1,
        "time": now(),
        "receipt": receipt.model_dump(mode="json"),
        "objects": [base64.b64encode(content).decode() for content in objects],
    }
    sent_log(home).touch(mode=0o600)
    with sent_log(home).open("a") as log:
        log.write(json.dumps(line) + "\n")
        log.flush()
        os.fsync(log.fileno())
