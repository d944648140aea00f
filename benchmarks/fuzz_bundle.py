"""Fuzz the bundle reader and the audit's output with atheris, which is installed apart.

    python -m benchmarks.fuzz_bundle -max_total_time=600

An input's first byte picks the part of a valid bundle that the rest replaces. All but the
signature and the frame are signed again, so that the code behind the signature check is reached.
Other arguments go to libFuzzer.
"""

import hashlib
import json
import sys
from pathlib import Path

import atheris
import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

with atheris.instrument_imports(include=["shared"]):
    from shared.audit.findings import Audit
    from shared.audit.text import render
    from shared.bundle import archive, manifest_text, signature, weights
    from shared.bundle.archive import MANIFEST, SIGNATURE, WEIGHTS
    from shared.bundle.contents import expected_shapes
    from shared.bundle.faults import BadBundle, UnknownSigner
    from shared.bundle.local import LocalFindings
    from shared.bundle.manifest import Lineage, Manifest, Preprocessing
    from shared.bundle.signed import sign_bundle, verify_bundle
    from shared.networks.catalogue import NetworkSpec

WORK = Path(__file__).parent / "work" / "fuzz_bundle"
KEY = ec.derive_private_key(1, ec.SECP256R1())
SCORE = {"balanced_accuracy": 0.8, "low": 0.7, "high": 0.9}
SOURCE = Manifest(
    network=NetworkSpec(backbone="tiny"),
    classes=("covid", "normal"),
    preprocessing=Preprocessing(modality="ct"),
    calibration={"temperature": 1.5},
    fit={"novelty_limit": 2, "discord": [{"cases": 20, "value": 0.5}]},
    card={
        "held_out": {"patients": 20, "accuracy": 0.9, "balanced_accuracy": 0.9, "auc": 0.9},
        "shortcuts": {"chance": 0.5, "measured": [{"factors": ["view"], **SCORE}]},
    },
    earlier_keys=["c" * 64],
)
LABELS = {"cases": 20, "patients": 20, "supports_use": True, **SCORE}
LOCAL = LocalFindings(
    expected_mix=[0.5, None],
    scanners=[{"name": "CT 1", "cases": 20, "labels": LABELS}],
    labels=LABELS,
    confidence={"patients": 20, "temperature": 1, "biases": [0, 0]},
)
ADAPTED = SOURCE.model_copy(
    update={"lineage": Lineage(parent="a" * 64, root_signer="b" * 64), "local": LOCAL}
)


def zeros(manifest):
    return {name: np.zeros(shape, np.float32) for name, shape in expected_shapes(manifest).items()}


VALID = sign_bundle(SOURCE, zeros(SOURCE), KEY)
MEMBERS = {name: bytes(member) for name, member in archive.unpack(VALID.content).items()}
MANIFESTS = [manifest_text.encode(manifest) for manifest in (SOURCE, ADAPTED)]
VALUES_START = len(MEMBERS[WEIGHTS]) - sum(tensor.nbytes for tensor in VALID.tensors.values())
FRAME_START, FRAME_END = 64, len(VALID.content) - archive.DIRECTORY_BYTES


def signed(tensors: bytes, manifest: bytes) -> bytes:
    members = {WEIGHTS: tensors, MANIFEST: manifest}
    digests = {name: hashlib.sha256(member).hexdigest() for name, member in members.items()}
    return archive.pack([tensors], manifest, signature.sign(signature.statement(digests), KEY))


def with_manifest(text: bytes) -> bytes:
    """Give a manifest that parses the tensors that it asks for, so that it can be accepted."""
    try:
        manifest = manifest_text.decode(text)
    except BadBundle:
        return signed(MEMBERS[WEIGHTS], text)
    return signed(b"".join(weights.encode(zeros(manifest), expected_shapes(manifest))), text)


def with_field(data: bytes) -> bytes:
    """Put any value anywhere in a manifest, correctly spelt, which random bytes seldom manage."""
    source = atheris.FuzzedDataProvider(data)
    fields = json.loads(source.PickValueInList(MANIFESTS))
    parent, name = source.PickValueInList([*places(fields)])
    parent[name] = any_value(source, depth=2)
    return with_manifest(json.dumps(fields, sort_keys=True, indent=2).encode() + b"\n")


def places(value):
    if isinstance(value, dict | list):
        for name in value if isinstance(value, dict) else range(len(value)):
            yield value, name
            yield from places(value[name])


def any_value(source, depth: int):
    makers = [
        lambda: source.ConsumeUnicode(source.ConsumeIntInRange(0, 200)),
        lambda: source.ConsumeInt(source.ConsumeIntInRange(1, 9)),
        source.ConsumeFloat,
        source.ConsumeProbability,
        lambda: source.PickValueInList([None, True, False, {}]),
        lambda: [any_value(source, depth - 1) for _ in range(source.ConsumeIntInRange(0, 5))],
    ]
    return source.PickValueInList(makers if depth else makers[:-1])()


def with_tensor_header(header: bytes) -> bytes:
    return signed(header + MEMBERS[WEIGHTS][VALUES_START:], MEMBERS[MANIFEST])


def with_signature(envelope: bytes) -> bytes:
    return archive.pack([MEMBERS[WEIGHTS]], MEMBERS[MANIFEST], envelope)


def with_frame(ends: bytes) -> bytes:
    return ends[:FRAME_START] + VALID.content[FRAME_START:FRAME_END] + ends[FRAME_START:]


CHANGES = (with_manifest, with_field, with_tensor_header, with_signature, with_frame)
SEEDS = (
    *((with_manifest, text) for text in MANIFESTS),
    (with_field, bytes(range(64))),
    (with_tensor_header, MEMBERS[WEIGHTS][:VALUES_START]),
    (with_signature, MEMBERS[SIGNATURE]),
    (with_frame, VALID.content[:FRAME_START] + VALID.content[FRAME_END:]),
)


def check(data: bytes) -> None:
    if not data:
        return
    change = CHANGES[data[0] % len(CHANGES)]
    content = change(data[1:])
    try:
        bundle = verify_bundle(content, [VALID.key])
    except (BadBundle, UnknownSigner) as refusal:
        assert str(refusal).isprintable(), "the file's text can forge a line of the refusal"
        return
    may_differ = change in (with_manifest, with_field)
    assert may_differ or content == VALID.content, "a changed file was accepted"
    audit = Audit(Path("bundle.pt"), bundle.signer, bundle)
    json.dumps(audit.as_json(), allow_nan=False)
    lines = render(audit).splitlines()
    assert all(line.isprintable() for line in lines)
    assert [line for line in lines if line.startswith(("PASSED", "FAILED"))] == lines[-1:]


def main() -> None:
    corpus = WORK / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (change, part) in enumerate(SEEDS):
        (corpus / f"seed-{number}").write_bytes(bytes([CHANGES.index(change)]) + part)
    limits = ["-max_len=16384", "-len_control=0", "-timeout=10", "-rss_limit_mb=1024"]
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={WORK}/", *limits, *sys.argv[1:]]
    atheris.Setup(arguments, check)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
