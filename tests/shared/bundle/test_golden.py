"""Format version 1, byte for byte. A change that fails here needs a new format version."""

import base64
import json
import zlib

import numpy as np

from shared.bundle import archive, manifest_text, signature, weights
from shared.keys.public import PublicKey
from tests.bundles import KEY

MANIFEST = b"""{
  "classes": [
    "covid",
    "s\\u00e3o"
  ],
  "format_version": 1,
  "network": {
    "backbone": "tiny"
  },
  "preprocessing": {
    "modality": "ct"
  }
}
"""
STATEMENT = (
    '{"_type":"https://in-toto.io/Statement/v1","predicate":{"resources":['
    f'{{"algorithm":"sha256","digest":"{"00" * 32}","name":"manifest.json"}},'
    f'{{"algorithm":"sha256","digest":"{"00" * 32}","name":"model.safetensors"}}],'
    '"serialization":{"allow_symlinks":false,"hash_type":"sha256","method":"files"}},'
    '"predicateType":"https://model_signing/signature/v1.0","subject":[{"digest":{"sha256":'
    '"f5a5fd42d16a20302798ef6ed309979b43003d2320d9f0e8ea9831a92759fb4b"},"name":"cp3net"}]}'
).encode()
ENVELOPE = (
    b'{"dsseEnvelope":{"payload":"PAYLOAD","payloadType":"application/vnd.in-toto+json",'
    b'"signatures":[{"keyid":"","sig":"'
    b"MEUCIQD1qJoqQLjHJ2cHxIJ+YvymsYNz7ILwL5yumjhxCQ4D"
    b"dwIgKmwoLmyGbNwhOruGVum80JcoGTInBJNi8Dgs1nzMgug="
    b'"}]},"mediaType":"application/vnd.dev.sigstore.bundle.v0.3+json",'
    b'"verificationMaterial":{"publicKey":{"hint":'
    b'"4d4b78d7e49b7ddc89088dc44cf2ceb580d2951b8a5961952257279cd6bdc2d7"},"tlogEntries":[]}}'
).replace(b"PAYLOAD", base64.b64encode(STATEMENT))


def test_the_zip_container_is_as_specified():
    def fields(member, name):
        checksum = zlib.crc32(member).to_bytes(4, "little").hex()
        return f"0a00 0000 0000 0000 2100 {checksum} 01000000 01000000 {len(name):02x}00"

    local, central = b"", b""
    for name, member, extra, offset in [
        (b"model.safetensors", b"w", "35d9 0d00 4000" + "00" * 11, "00000000"),
        (b"manifest.json", b"m", "", "41000000"),
        (b"model.sig", b"s", "", "6d000000"),
    ]:
        local += bytes.fromhex(f"504b0304 {fields(member, name)} {'1100' if extra else '0000'}")
        local += name + bytes.fromhex(extra) + member
        central += bytes.fromhex(
            f"504b0102 0a03 {fields(member, name)} {'00' * 8} 00008081 {offset}"
        )
        central += name
    end = bytes.fromhex("504b0506 0000 0000 0300 0300 b1000000 95000000 0000")
    assert archive.pack([b"w"], b"m", b"s") == local + central + end


def test_tensors_are_stored_in_name_order_under_a_compact_padded_header():
    tensors = {"b": np.array(-2, np.float32), "a": np.array([[1, 0.5]], np.float32)}
    assert b"".join(weights.encode(tensors, {"b": (), "a": (1, 2)})) == (
        b"\x70\0\0\0\0\0\0\0"
        b'{"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},'
        b'"b":{"dtype":"F32","shape":[],"data_offsets":[8,12]}}   '
        b"\0\0\x80\x3f\0\0\0\x3f\0\0\0\xc0"
    )


def test_a_manifest_is_sorted_indented_ascii():
    manifest = manifest_text.decode(MANIFEST)
    assert manifest.classes == ("covid", "são")
    written = manifest_text.encode(manifest)
    assert written.startswith(b'{\n  "') and b'\n    "s\\u00e3o"\n' in written
    assert set(json.loads(written)) == set(type(manifest).model_fields)


def test_the_signature_is_as_specified():
    digests = dict.fromkeys(["model.safetensors", "manifest.json"], "00" * 32)
    assert signature.statement(digests) == STATEMENT
    assert signature.sign(STATEMENT, KEY) == ENVELOPE
    assert signature.verify(ENVELOPE, [PublicKey(KEY.public_key())])[0] == STATEMENT
