"""No change to a bundle passes the audit, whether a stranger or its own signer makes it."""

import base64
import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric.utils import (
    decode_dss_signature,
    encode_dss_signature,
)
from hypothesis import assume, given
from hypothesis import strategies as st

from shared.audit.findings import audit
from shared.bundle import archive, signature
from shared.bundle.faults import BadBundle, UnknownSigner
from shared.bundle.signed import sign_bundle, verify_bundle
from tests.bundles import KEY, members_of, random_tensors, signed_members, tiny_manifest

TENSORS = random_tensors(tiny_manifest())
BUNDLE = sign_bundle(tiny_manifest(), TENSORS, KEY)
CONTENT = BUNDLE.content
WEIGHTS, MANIFEST, ENVELOPE = members_of(CONTENT).values()
VALUES = WEIGHTS[8 + struct.unpack_from("<Q", WEIGHTS)[0] :]
HEADER = WEIGHTS[8 : -len(VALUES)].rstrip()
NOT_VALUES = [*range(64 + len(WEIGHTS) - len(VALUES)), *range(64 + len(WEIGHTS), len(CONTENT))]
P256_ORDER = 115792089210356248762697446949407573529996955224135760342422259061068512044369


def places(member):
    """Hypothesis favours small numbers, so count from both ends."""
    offsets = st.integers(0, len(member) - 1)
    return offsets | offsets.map(lambda offset: len(member) - offset)


@st.composite
def edits(draw, member):
    start, removed = draw(places(member)), draw(st.integers(0, 4))
    edited = member[:start] + draw(st.binary(max_size=4)) + member[start + removed :]
    assume(edited != member)
    return edited


def with_header(header, values=VALUES):
    header += b" " * (-len(header) % 8)
    return signed_members(struct.pack("<Q", len(header)) + header + values, MANIFEST)


def with_envelope(envelope):
    return archive.pack([WEIGHTS], MANIFEST, envelope)


def spelt(fields):
    return json.dumps(fields, sort_keys=True, indent=2).encode() + b"\n"


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "bundle.pub").write_bytes(BUNDLE.key.pem)

    def call(content):
        (folder / "bundle.pt").write_bytes(content)
        return audit(folder / "bundle.pt", folder / "bundle.pub")

    return call


def test_these_tests_own_ways_to_build_a_bundle_pass_when_nothing_is_changed(audited):
    respelt = signed_members(WEIGHTS, spelt(json.loads(MANIFEST)))
    for content in (CONTENT, with_header(HEADER), with_envelope(ENVELOPE), respelt):
        assert audited(content).passed


def test_a_flipped_bit_in_each_byte_outside_the_tensor_values_is_refused():
    for place in NOT_VALUES:
        changed = bytearray(CONTENT)
        changed[place] ^= 1 << place % 8
        with pytest.raises((BadBundle, UnknownSigner)):
            verify_bundle(bytes(changed), [BUNDLE.key])


@given(content=edits(CONTENT))
def test_changed_added_or_removed_bytes_fail(audited, content):
    assert not audited(content).passed


@given(length=places(CONTENT).filter(lambda length: length < len(CONTENT)))
def test_a_cut_off_bundle_fails(audited, length):
    assert "cut off" in audited(CONTENT[:length]).problem


@given(data=st.data(), member=st.integers(0, 2))
def test_an_edited_member_fails_even_with_the_zip_headers_mended(audited, data, member):
    members = [WEIGHTS, MANIFEST, ENVELOPE]
    members[member] = data.draw(edits(members[member]))
    assert not audited(archive.pack(members[:1], *members[1:])).passed


@given(header=edits(WEIGHTS[: -len(VALUES)]))
def test_any_edit_of_the_tensor_header_fails_even_when_signed(audited, header):
    assert not audited(signed_members(header + VALUES, MANIFEST)).passed


@given(name=st.text("abc./", min_size=1) | st.just("manifest.json"), secret=st.binary())
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_extra_member_fails(audited, name, secret):
    file = io.BytesIO(CONTENT)
    with zipfile.ZipFile(file, "a") as bundle:
        bundle.writestr(name, secret)
    assert "three members" in audited(file.getvalue()).problem


@given(name=st.text("abc.", min_size=1), size=st.integers(0, 9))
def test_an_extra_tensor_fails_even_when_signed(audited, name, size):
    weights = safetensors.numpy.save(TENSORS | {name: np.zeros(size, np.float32)})
    assert "a tensor is extra" in audited(signed_members(weights, MANIFEST)).problem


@given(line=st.sampled_from([it for it in MANIFEST.splitlines(True) if it.endswith(b'",\n')]))
def test_a_repeated_manifest_key_fails_even_when_signed(audited, line):
    assume(b'": "' in line)
    hidden = line.split(b": ")[0] + b': "Maria Silva",\n'
    text = MANIFEST.replace(line, hidden + line, 1)
    assert json.loads(text) == json.loads(MANIFEST)
    assert not audited(signed_members(WEIGHTS, text)).passed


@given(place=st.integers(0, MANIFEST.count(b"\n")), blank=st.text(" \t\r\n", min_size=1))
def test_white_space_in_the_manifest_fails_even_when_signed(audited, place, blank):
    lines = MANIFEST.splitlines(True)
    text = b"".join([*lines[:place], blank.encode(), *lines[place:]])
    assert "not spelt as the format fixes" in audited(signed_members(WEIGHTS, text)).problem


def _manifest(**fields):
    return signed_members(WEIGHTS, spelt(json.loads(MANIFEST) | fields))


def _mirrored_signature():
    written = json.loads(ENVELOPE)["dsseEnvelope"]["signatures"][0]["sig"].encode()
    r, s = decode_dss_signature(base64.b64decode(written))
    mirrored = base64.b64encode(encode_dss_signature(r, P256_ORDER - s))
    return with_envelope(ENVELOPE.replace(written, mirrored))


def _longer_statement():
    payload = base64.b64decode(json.loads(ENVELOPE)["dsseEnvelope"]["payload"])
    return with_envelope(signature.sign(payload.replace(b"cp3net", b"Maria Silva"), KEY))


FIRST_ENTRY = HEADER[1 : HEADER.index(b"}") + 1]
SIGNED_BUT_MALFORMED = {
    "tensor metadata": ("header", lambda: with_header(b'{"__metadata__":{"a":"b"},' + HEADER[1:])),
    "repeated tensor": ("header", lambda: with_header(b"{" + FIRST_ENTRY + b"," + HEADER[1:])),
    "padded tensor header": ("header", lambda: with_header(HEADER + b" " * 8)),
    "huge tensor header": ("header", lambda: with_header(HEADER + b" " * 4_000_000)),
    "lying header length": ("header", lambda: signed_members(b"\xff" * 8 + WEIGHTS[8:], MANIFEST)),
    "another type": ("header", lambda: with_header(HEADER.replace(b"F32", b"I32", 1))),
    "bytes after tensors": ("take", lambda: with_header(HEADER, VALUES + bytes(4))),
    "not a number": ("finite", lambda: with_header(HEADER, VALUES[:-4] + b"\1\2\xc3\x7f")),
    "infinity": ("finite", lambda: with_header(HEADER, b"\0\0\x80\x7f" + VALUES[4:])),
    "unknown field": ("schema", lambda: _manifest(patient="Maria Silva")),
    "unknown network": ("schema", lambda: _manifest(network={"backbone": "hf-hub:a/b"})),
    "another network": ("header", lambda: _manifest(classes=["a", "b", "c"])),
    "later version": ("format version", lambda: _manifest(format_version=2, added=1)),
    "number as text": ("spelt", lambda: _manifest(sequence="0")),
    "huge manifest": ("limit", lambda: signed_members(WEIGHTS, MANIFEST + b" " * 2**22)),
    "deep manifest": ("schema", lambda: signed_members(WEIGHTS, b"[" * 1_000_000)),
    "many faults": ("schema", lambda: _manifest(classes=[0] * 24_000)),
    "many unknown fields": ("limit", lambda: _manifest(**{f"k{n}": 0 for n in range(50_000)})),
    "text in keyid": ("more", lambda: with_envelope(ENVELOPE.replace(b'id":""', b'id":"Maria"'))),
    "huge signature": ("limit", lambda: with_envelope(ENVELOPE + b" " * 5000)),
    "deep signature": ("not a signature", lambda: with_envelope(b"[" * 4000)),
    "mirrored signature": ("another way", _mirrored_signature),
    "text in the statement": ("not what was signed", _longer_statement),
}


@pytest.mark.parametrize("name", SIGNED_BUT_MALFORMED)
def test_a_correctly_signed_but_malformed_bundle_fails_in_bounded_memory(audited, name):
    cause, build = SIGNED_BUT_MALFORMED[name]
    content = build()
    audited(CONTENT)
    tracemalloc.start()
    try:
        problem = audited(content).problem
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cause in problem
    assert "Maria" not in problem
    assert peak < len(content) + 20 * 2**20


def test_a_huge_file_is_refused_without_being_read(tmp_path):
    with (tmp_path / "bundle.pt").open("wb") as file:
        file.seek(2**40)
        file.write(CONTENT)
    assert "members account for" in audit(tmp_path / "bundle.pt", None).problem
