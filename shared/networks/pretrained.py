"""Published backbone weights, pinned by hash. This is the only download that cp3net makes."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from shared.console.messages import note
from shared.errors import Refusal, WrongUsage
from shared.names import BackboneName

_FILE = "model.safetensors"
PUBLISHED: dict[BackboneName, tuple[str, str]] = {
    "dinov2-small": (
        "timm/vit_small_patch14_dinov2.lvd142m",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
    "resnet50": (
        "timm/resnet50.tv_in1k",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    "resnet18": (
        "timm/resnet18.tv_in1k",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
}


def published_weights(name: BackboneName, file: Path | None) -> dict[str, NDArray[np.float32]]:
    """Read `file`, else Hugging Face's cache, else download. Empty where none are published."""
    if name not in PUBLISHED:
        if file:
            raise WrongUsage(f"{name} has no published weights. Leave out --weights.")
        return {}
    repository, sha256 = PUBLISHED[name]
    path = file or _fetch(repository)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Refusal(
            f"{path} is not the published {name}: its SHA-256 is not {sha256}. "
            f"Get {_address(repository)} and name it with --weights."
        )
    return {f"backbone.model.{key}": it for key, it in safetensors.numpy.load(content).items()}


def _fetch(repository: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    note(f"Downloading the public weights {repository}, once.")
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception as error:
        raise Refusal(
            f"The public weights could not be downloaded ({type(error).__name__}). Get "
            f"{_address(repository)} on another machine and name it with --weights."
        ) from None


def _address(repository: str) -> str:
    return f"https://huggingface.co/{repository}/resolve/main/{_FILE}"
