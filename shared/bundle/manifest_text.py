"""`manifest.json`: a manifest has one spelling, so the text can hold nothing besides it."""

import json

from pydantic import ValidationError

from shared.bundle.archive import MANIFEST, MOST_BYTES
from shared.bundle.faults import BadBundle
from shared.bundle.manifest import Manifest

MOST_VALUES = 25_000


def encode(manifest: Manifest) -> bytes:
    # `model_copy` does not validate, so a manifest is checked again before it is signed.
    text = _spell(_parse(manifest.model_dump_json().encode()))
    if len(text) > MOST_BYTES[MANIFEST]:
        raise BadBundle(f"its manifest is over the limit of {MOST_BYTES[MANIFEST]:,} bytes")
    return text


def decode(text: bytes) -> Manifest:
    manifest = _parse(text)
    if "format_version" not in manifest.model_fields_set:
        raise BadBundle("its manifest states no format version")
    if text != _spell(manifest):
        raise BadBundle("its manifest repeats a key, or is not spelt as the format fixes")
    return manifest


def _parse(text: bytes) -> Manifest:
    # Pydantic spends some 600 bytes on each fault, and reports them all.
    if text.count(b",") > MOST_VALUES:
        raise BadBundle(f"its manifest is over the limit of {MOST_VALUES:,} values")
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
    if any(fault["loc"] == ("format_version",) for fault in faults):
        raise BadBundle("its format version is not 1, so it needs a later cp3net than this one")
    place, cause = ".".join(map(str, faults[0]["loc"]))[:80], faults[0]["msg"][:200]
    if faults[0]["type"] == "extra_forbidden":
        cause = "no such field; if a later cp3net made it, upgrade"
    raise BadBundle(f"its manifest breaks the schema at {place!a} ({ascii(cause)[1:-1]})")


def _spell(manifest: Manifest) -> bytes:
    # A field that a later release adds is absent from earlier bundles, which stay valid.
    fields = manifest.model_dump(mode="json", exclude_unset=True)
    return json.dumps(fields, sort_keys=True, indent=2).encode() + b"\n"
