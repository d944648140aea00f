"""Audit a bundle: what was verified, kept apart from what its signer only claims."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shared.bundle import archive
from shared.bundle.claims import free_text, plain_words
from shared.bundle.faults import BadBundle, UnknownSigner
from shared.bundle.signed import Bundle, read_content, verify_bundle
from shared.errors import Refusal
from shared.keys.public import PublicKey


@dataclass(frozen=True)
class Audit:
    file: Path
    fingerprint: str | None
    """Of the key that the audit was told to trust."""
    bundle: Bundle | None = None
    problem: str | None = None

    @property
    def passed(self) -> bool:
        return self.bundle is not None

    def as_json(self) -> dict[str, Any]:
        bundle = self.bundle
        return {
            "format_version": 1,
            "file": str(self.file),
            "passed": self.passed,
            "problem": self.problem,
            "key_fingerprint": self.fingerprint,
            "site_only": bundle and bundle.manifest.lineage is not None,
            "verified": bundle and _verified(bundle),
            "claimed": bundle and _claimed(bundle),
        }


def audit(file: Path, key: Path | None) -> Audit:
    """A bad bundle, or a missing or wrong key, gives a failed audit and raises nothing."""
    fingerprint = None
    try:
        keys = [PublicKey.read(key)] if key else []
        fingerprint = keys[0].fingerprint if keys else None
        return Audit(file, fingerprint, verify_bundle(read_content(file), keys))
    except UnknownSigner:
        problem = (
            f"It is not signed by {key}. Ask the signer for the key that it used"
            if key
            else "No key was given, so its origin is unknown and its contents were not read. "
            "Give the signer's public key with --key bundle.pub"
        ) + "; an adapted model's comes from `target-site keys export`."
    except BadBundle as fault:
        problem = f"It is not a valid bundle: {fault}. Ask its signer for a new copy."
    except Refusal as refusal:
        problem = str(refusal)
    except OSError as error:
        problem = f"{error.filename or file}: {error.strerror}. Check the path and its permissions."
    return Audit(file, fingerprint, problem=problem)


def byte_counts(bundle: Bundle) -> dict[str, int]:
    """The parts of the file, which add up to its length."""
    sizes = archive.member_sizes(bundle.content[-archive.DIRECTORY_BYTES :], len(bundle.content))
    values = sum(tensor.nbytes for tensor in bundle.tensors.values())
    return {
        "tensor values": values,
        "tensor header": sizes[archive.WEIGHTS] - values,
        archive.MANIFEST: sizes[archive.MANIFEST],
        archive.SIGNATURE: sizes[archive.SIGNATURE],
        "ZIP headers": archive.OVERHEAD_BYTES,
    }


def aggregate_names(bundle: Bundle) -> list[str]:
    """The tensors that are no part of the network: what was pooled over a site's patients."""
    return [name for name in bundle.tensors if name.startswith(("aggregate.", "local."))]


def _verified(bundle: Bundle) -> dict[str, Any]:
    return {
        "identity": bundle.identity,
        "signer": bundle.signer,
        "file_bytes": len(bundle.content),
        "bytes": byte_counts(bundle),
        "sha256": bundle.digests,
        "tensors": {name: list(tensor.shape) for name, tensor in bundle.tensors.items()},
    }


def _claimed(bundle: Bundle) -> dict[str, Any]:
    return {
        "free_text": free_text(bundle.manifest),
        "plain_words": plain_words(bundle.manifest),
        "aggregates": {name: bundle.tensors[name].tolist() for name in aggregate_names(bundle)},
        "manifest": bundle.manifest.model_dump(mode="json"),
    }
