"""The tensors that a manifest promises. A bundle holds these, in float32, and no others."""

from shared.bundle.manifest import Manifest
from shared.networks.catalogue import Shapes, network_shapes


def expected_shapes(manifest: Manifest) -> Shapes:
    """Names begin `backbone.`, `neck.` (together g), `head.` (h), `aggregate.` (pooled over
    patients) or, at the target, `source.` and `local.`."""
    return network_shapes(manifest.network, len(manifest.classes))
