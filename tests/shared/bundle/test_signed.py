import base64
import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from cryptography.hazmat.primitives.asymmetric import ec

from shared.bundle import archive, manifest_text, weights
from shared.bundle.faults import BadBundle, UnknownSigner
from shared.bundle.signed import read_content, sign_bundle, verify_bundle
from shared.keys.public import PublicKey
from tests.bundles import KEY, members_of, random_tensors, signed_members, tiny_manifest
from tests.support import require

MANIFEST = tiny_manifest(classes=("pneumonía", "正常"))
TENSORS = random_tensors(MANIFEST)
FIRST = min(TENSORS)
BUNDLE = sign_bundle(MANIFEST, TENSORS, KEY)


def test_a_bundle_reads_back_as_it_was_signed():
    read = verify_bundle(BUNDLE.content, [BUNDLE.key])
    assert read.manifest == MANIFEST
    np.testing.assert_equal(read.tensors, TENSORS)


def test_tensors_are_aligned_read_only_views_of_the_file():
    read = verify_bundle(BUNDLE.content, [BUNDLE.key])
    for tensor in read.tensors.values():
        assert np.shares_memory(tensor, np.frombuffer(BUNDLE.content, np.uint8))
        assert tensor.flags.aligned and not tensor.flags.writeable


def test_a_tensor_is_stored_in_c_order_and_float32_however_it_is_held():
    held = {name: np.array(it, np.float64, order="F") for name, it in TENSORS.items()}
    assert sign_bundle(MANIFEST, held, KEY).content == BUNDLE.content


def test_zipfile_and_safetensors_read_the_same_tensors():
    members = members_of(BUNDLE.content)
    assert sorted(members) == ["manifest.json", "model.safetensors", "model.sig"]
    np.testing.assert_equal(safetensors.numpy.load(members["model.safetensors"]), TENSORS)


def test_the_identity_is_the_hash_of_the_signed_payload():
    envelope = json.loads(members_of(BUNDLE.content)["model.sig"])
    payload = base64.b64decode(envelope["dsseEnvelope"]["payload"])
    assert BUNDLE.identity == hashlib.sha256(payload).hexdigest()


def test_unzip_and_model_signing_verify_a_bundle_and_notice_a_change(tmp_path):
    require(shutil.which("unzip"), "unzip is not installed")
    (tmp_path / "bundle.pt").write_bytes(BUNDLE.content)
    (tmp_path / "bundle.pub").write_bytes(BUNDLE.key.pem)
    subprocess.run(["unzip", "-q", "bundle.pt", "-d", "model"], cwd=tmp_path, check=True)
    verify = "verify key model --signature model/model.sig --public_key bundle.pub"
    command = [sys.executable, "-m", "model_signing", *verify.split()]

    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0
    with (tmp_path / "model" / "manifest.json").open("a") as manifest:
        manifest.write(" ")
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 1


def test_nothing_is_interpreted_before_the_signature_is_checked(monkeypatch):
    for module in (manifest_text, weights):
        monkeypatch.setattr(module, "decode", lambda *_: pytest.fail("interpreted"))
    stranger = ec.generate_private_key(ec.SECP256R1())
    members = members_of(BUNDLE.content)
    theirs = signed_members(members["model.safetensors"], members["manifest.json"], stranger)
    with pytest.raises(UnknownSigner):
        verify_bundle(theirs, [BUNDLE.key])


def test_a_strangers_signature_under_the_pinned_keys_name_is_refused():
    stranger = ec.generate_private_key(ec.SECP256R1())
    members = members_of(sign_bundle(MANIFEST, TENSORS, stranger).content)
    hints = [
        hashlib.sha256(key.pem).hexdigest().encode()
        for key in (PublicKey(stranger.public_key()), BUNDLE.key)
    ]
    envelope = members["model.sig"].replace(*hints)
    forged = archive.pack([members["model.safetensors"]], members["manifest.json"], envelope)
    with pytest.raises(BadBundle, match="signature is not valid"):
        verify_bundle(forged, [BUNDLE.key])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rotation.weight": np.zeros(4, np.float32)}, "rotation.weight"),
        ({FIRST: np.zeros((3, 7), np.float32)}, FIRST),
        ({FIRST: TENSORS[FIRST] * np.nan}, "not finite"),
    ],
)
def test_tensors_that_a_reader_would_refuse_are_not_signed(change, cause):
    with pytest.raises(BadBundle, match=cause):
        sign_bundle(MANIFEST, TENSORS | change, KEY)


def test_a_manifest_changed_without_validation_is_not_signed():
    with pytest.raises(BadBundle, match="class names repeat"):
        sign_bundle(MANIFEST.model_copy(update={"classes": ("a", "a")}), TENSORS, KEY)


def test_a_bundle_from_before_a_field_existed_stays_valid():
    members = members_of(BUNDLE.content)
    fields = json.loads(members["manifest.json"])
    del fields["card"]["held_out"]
    text = json.dumps(fields, indent=2).encode() + b"\n"
    earlier = signed_members(members["model.safetensors"], text)
    assert verify_bundle(earlier, [BUNDLE.key]).manifest == MANIFEST


def test_a_folder_is_not_a_bundle(tmp_path):
    with pytest.raises(BadBundle, match="not a regular file"):
        read_content(tmp_path)
