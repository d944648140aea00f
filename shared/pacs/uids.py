"""UIDs that depend only on what they name, so that writing a thing twice makes no duplicate."""

import json
import re
import uuid

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "cp3net")


def derived_uid(*parts: str) -> str:
    """A UID under 2.25, the root for UUIDs, which needs no registration (DICOM PS3.5, B.2)."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, json.dumps(parts)).int}"


def is_uid(text: str) -> bool:
    """Loose enough for real scanners, and strict enough to be a file name or part of a URL."""
    return re.fullmatch(r"[0-9][0-9.]{0,63}", text) is not None
