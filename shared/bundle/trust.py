"""The one way in for a model file: pinned signer, no revocation, and site-only means this site."""

import shlex
from pathlib import Path

from shared.bundle.faults import BadBundle, UnknownSigner, Untrusted
from shared.bundle.signed import Bundle, read_content, verify_bundle
from shared.errors import Refusal
from shared.keys.keyring import describe_revoked, known_keys
from shared.storage.home import Home


def open_trusted(home: Home, path: Path) -> Bundle:
    keys = known_keys(home)
    if not path.exists():
        raise Refusal(f"{path} does not exist. Give the path of a bundle, such as bundle.pt.")
    try:
        bundle = verify_bundle(read_content(path), [key.public for key in keys.values()])
    except BadBundle as fault:
        raise BadBundle(f"{path} is refused: {fault}. Ask its source for a new copy.") from None
    except UnknownSigner:
        if home.role == "source":
            raise UnknownSigner(
                f"{path} was not signed at this site. Give a file from `source-site export`."
            ) from None
        beside = path.with_suffix(".pub")
        key_file = shlex.quote(str(beside)) if beside.exists() else "bundle.pub"
        raise UnknownSigner(
            f"{path} is signed by a key that this site has not pinned. Ask the source site for "
            "its key's fingerprint, by another channel than the file came by, then run:\n"
            f"  {home.command} trust add {key_file}\n"
            "In a script, add --fingerprint HEX."
        ) from None

    signer, lineage = keys[bundle.signer], bundle.manifest.lineage
    if lineage and not signer.own:
        raise Untrusted(
            f"{path} was adapted at another site and is for that site only: it holds what was "
            "learnt from its patients. Delete it, and adapt the source's own bundle here."
        )
    root = keys.get(lineage.root_signer) if lineage else signer
    if root is None:
        raise Untrusted(
            f"{path} was adapted from a bundle whose signer is not pinned here. "
            f"Pin that key with `{home.command} trust add`."
        )
    for key in (signer, root):
        if key.revoked:
            relation = "is signed by" if key is signer else "was adapted from a bundle signed by"
            way_out = "Adapt again." if key.own else "Ask the source for a bundle under a new key."
            raise Untrusted(f"{path} {relation} a revoked key. {describe_revoked(key)} {way_out}")
    return bundle
