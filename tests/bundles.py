"""Small bundles for any test that needs one."""

import hashlib
import io
import zipfile

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from shared.bundle import archive, signature, store
from shared.bundle.contents import expected_shapes
from shared.bundle.local import LocalFindings
from shared.bundle.manifest import Lineage, Manifest, Preprocessing
from shared.keys.keyring import pin
from shared.networks.catalogue import NetworkSpec
from target_site import models

KEY = ec.derive_private_key(2027, ec.SECP256R1())


def tiny_manifest(modality="ct", **fields):
    return Manifest(
        **{
            "network": NetworkSpec(backbone="tiny"),
            "classes": ("covid", "normal"),
            "preprocessing": Preprocessing(modality=modality),
            **fields,
        }
    )


def random_tensors(manifest, seed=0):
    generator = np.random.default_rng(seed)
    return {
        name: generator.random(shape, dtype=np.float32)
        for name, shape in expected_shapes(manifest).items()
    }


def write_bundle(source_home, path, seed=0, **fields):
    """Sign a random model as the source's next release, with its .pub file beside it."""
    manifest = tiny_manifest(**fields)
    bundle = store.issue(source_home, manifest, random_tensors(manifest, seed))
    path.write_bytes(bundle.content)
    path.with_suffix(".pub").write_bytes(bundle.key.pem)
    return bundle


def write_pinned_bundle(source_home, target_home, path, seed=0, **fields):
    bundle = write_bundle(source_home, path, seed, **fields)
    pin(target_home, path.with_suffix(".pub"), bundle.signer)
    return bundle


def write_adapted(target_home, parent, path, seed=100):
    lineage = Lineage(parent=parent.identity, root_signer=parent.signer)
    manifest = parent.manifest.model_copy(update={"lineage": lineage, "local": LocalFindings()})
    return models.publish(target_home, manifest, random_tensors(manifest, seed), path)


def signed_members(weights, manifest, key=KEY):
    """What a signer who ignores the format could make: any bytes, correctly signed."""
    members = {"model.safetensors": weights, "manifest.json": manifest}
    digests = {name: hashlib.sha256(member).hexdigest() for name, member in members.items()}
    return archive.pack([weights], manifest, signature.sign(signature.statement(digests), key))


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {name: file.read(name) for name in file.namelist()}
