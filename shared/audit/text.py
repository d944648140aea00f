"""An audit, for a person to read. The verdict is the last line."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from shared.audit.findings import Audit, aggregate_names, byte_counts
from shared.bundle.claims import Claim, claims, free_text, plain_words
from shared.bundle.signed import Bundle
from shared.console.messages import table
from shared.console.quoting import one_line, quoted

_MOST_VALUES_SHOWN = 8
_SITE_ONLY = (
    "SITE-ONLY: this model was adapted on its signer's own patients and must not leave that site."
)


def render(audit: Audit) -> str:
    lines = [f"File         {one_line(str(audit.file))}"]
    lines += [f"Trusted key  {audit.fingerprint or 'none'}", ""]
    if audit.bundle is None:
        return "\n".join([*lines, f"FAILED. {one_line(audit.problem or '')}"])
    lines += [*_verified(audit.bundle), *_claimed(audit.bundle)]
    lines += [
        "A signature shows origin, not privacy: a signer could hide data in the tensors' values.",
        "Check with the signer, by another channel, that this is its key's fingerprint:",
        f"  {audit.fingerprint}",
        "",
    ]
    if audit.bundle.manifest.lineage:
        lines.append(_SITE_ONLY)
    return "\n".join([*lines, "PASSED. This key signed the bundle; every byte is accounted for."])


def _verified(bundle: Bundle) -> list[str]:
    checks = [
        "  The trusted key signed the manifest and the tensors.",
        "  Rebuilding the file from its parts gives the same bytes.",
        "  The manifest fits the closed schema.",
        "  The tensors are those of the declared network, in float32, and all finite.",
    ]
    counts = {**byte_counts(bundle), "whole file": len(bundle.content)}
    sizes = [(part, f"{count:>11,}") for part, count in counts.items()]
    hashes = {"identity": bundle.identity, **bundle.digests}
    shapes = [(name, _shape(tensor)) for name, tensor in bundle.tensors.items()]
    return [
        *_section("VERIFIED", checks),
        *_section("Bytes", _columns(sizes)),
        *_section("SHA-256", _columns(hashes.items())),
        *_section(f"Tensors ({len(shapes):,})", _columns(shapes)),
    ]


def _claimed(bundle: Bundle) -> list[str]:
    sections: dict[str, list[Claim]] = {"model": [], "lineage": [], "privacy": []}
    for claim in claims(bundle.manifest):
        field = re.split(r"[.\[]", claim.place)[0]
        if not claim.is_free_text:
            sections.get(field, sections["model"]).append(claim)
    aggregates = [(name, _summary(bundle.tensors[name])) for name in aggregate_names(bundle)]
    lines = [
        *_section("CLAIMED BY THE SIGNER", ["  All below is signed, but no audit can confirm it."]),
        *_section("Free text", quoted(free_text(bundle.manifest))),
        *_section("Aggregates of patients (--json gives every value)", _columns(aggregates)),
    ]
    for title, members in sections.items():
        rows = [(claim.place, _value(claim.value)) for claim in members]
        lines += _section(title.capitalize(), _columns(rows))
    return lines + _section("In plain words", quoted(plain_words(bundle.manifest)))


def _section(title: str, lines: list[str]) -> list[str]:
    return [title, *(lines or ["  none"]), ""]


def _columns(rows: Iterable[Sequence[str]]) -> list[str]:
    first, *others = [*rows] or [()]
    return textwrap.indent(table(first, others), "  ").splitlines()


def _value(value: object) -> str:
    if value is None or value == ():
        return "none"
    return value if isinstance(value, str) else json.dumps(value, default=ascii)


def _shape(tensor: NDArray[np.float32]) -> str:
    return " x ".join(map(str, tensor.shape)) or "1"


def _summary(tensor: NDArray[np.float32]) -> str:
    if tensor.size <= _MOST_VALUES_SHOWN:
        return ", ".join(f"{value:.4g}" for value in tensor.flat)
    mean = tensor.mean(dtype=np.float64)
    return f"{_shape(tensor)}, from {tensor.min():.4g} to {tensor.max():.4g}, mean {mean:.4g}"
