"""UIDs that depend only on what they name, so that writing a thing twice makes no duplicate."""

import json
import uuid

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_OID, "cp3net")


def derived_uid(*parts: str) -> str:
    """A UID under 2.25, the root for UUIDs, which needs no registration (DICOM PS3.5, B.2)."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, json.dumps(parts)).int}"
