"""`model.sig`: an OpenSSF Model Signing signature (DSSE, in-toto) with one permitted spelling."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import (
    decode_dss_signature,
    encode_dss_signature,
)
from cryptography.hazmat.primitives.hashes import SHA256

from shared.bundle.faults import BadBundle, UnknownSigner
from shared.keys.public import PublicKey

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def statement(digests: Mapping[str, str]) -> bytes:
    """The signed payload, for members' names and their hex SHA-256."""
    names = sorted(digests)
    root = hashlib.sha256(b"".join(bytes.fromhex(digests[name]) for name in names))
    return _compact(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": "cp3net", "digest": {"sha256": root.hexdigest()}}],
            "predicateType": "https://model_signing/signature/v1.0",
            "predicate": {
                "serialization": {
                    "method": "files",
                    "hash_type": "sha256",
                    "allow_symlinks": False,
                },
                "resources": [
                    {"name": name, "algorithm": "sha256", "digest": digests[name]} for name in names
                ],
            },
        }
    )


def sign(payload: bytes, key: ec.EllipticCurvePrivateKey) -> bytes:
    signature = key.sign(_message(payload), ec.ECDSA(SHA256(), deterministic_signing=True))
    return _envelope(payload, signature, PublicKey(key.public_key()))


def verify(envelope: bytes, keys: Iterable[PublicKey]) -> tuple[bytes, PublicKey]:
    """Return the payload and the one of `keys` that signed it."""
    try:
        fields = json.loads(envelope)
        hint = fields["verificationMaterial"]["publicKey"]["hint"]
        payload = base64.b64decode(fields["dsseEnvelope"]["payload"])
        signature = base64.b64decode(fields["dsseEnvelope"]["signatures"][0]["sig"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadBundle("its model.sig is not a signature") from None
    key = next((key for key in keys if _hint(key) == hint), None)
    if key is None:
        raise UnknownSigner("it is signed by another key")
    try:
        key.point.verify(signature, _message(payload), ec.ECDSA(SHA256()))
    except InvalidSignature:
        raise BadBundle("its signature is not valid, so it was altered or forged") from None
    if envelope != _envelope(payload, signature, key):
        raise BadBundle("its model.sig holds more than the signature, or spells it another way")
    return payload, key


def _envelope(payload: bytes, signature: bytes, key: PublicKey) -> bytes:
    # Anyone can turn a valid (r, s) into a valid (r, -s). Only the smaller s is a bundle's.
    r, s = decode_dss_signature(signature)
    signature = encode_dss_signature(r, min(s, _P256_ORDER - s))
    return _compact(
        {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": _hint(key)}, "tlogEntries": []},
            "dsseEnvelope": {
                "payload": base64.b64encode(payload).decode(),
                "payloadType": _PAYLOAD_TYPE,
                "signatures": [{"sig": base64.b64encode(signature).decode(), "keyid": ""}],
            },
        }
    )


def _message(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload


def _hint(key: PublicKey) -> str:
    """Model Signing names a key by the hash of its PEM form, which is not its fingerprint."""
    return hashlib.sha256(key.pem).hexdigest()


def _compact(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
