"""`manifest.json`: a manifest has one spelling, so the text can hold nothing besides it."""

import json

from pydantic import ValidationError

from shared.bundle.archive import MANIFEST, MOST_BYTES
from shared.bundle.faults import BadBundle
from shared.bundle.manifest import Manifest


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
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(map(str, problem["loc"]))
    if place == "format_version":
        raise BadBundle("its format version is not 1, the one that this cp3net reads")
    raise BadBundle(f"its manifest breaks the schema at {place[:80]!a}: {problem['msg'][:200]!a}")


def _spell(manifest: Manifest) -> bytes:
    # A field that a later release adds is absent from earlier bundles, which stay valid.
    fields = manifest.model_dump(mode="json", exclude_unset=True)
    return json.dumps(fields, sort_keys=True, indent=2).encode() + b"\n"
