"""The tensors that a manifest promises. A bundle holds these, in float32, and no others."""

from shared.bundle.manifest import Manifest
from shared.networks.catalogue import Shapes, network_shapes


def expected_shapes(manifest: Manifest) -> Shapes:
    """Names begin `backbone.`, `neck.` (together g), `head.` (h), `aggregate.` (pooled over
    patients) or, at the target, `source.` and `local.`."""
    classes, width = len(manifest.classes), manifest.network.summary_width
    network = network_shapes(manifest.network, classes)
    shapes = dict(network)
    if manifest.fit:
        shapes |= {"aggregate.mean": (width,), "aggregate.scale": (width,)}
    if local := manifest.local:
        replaced = ("neck.", "backbone.") if local.backbone_changed else ("neck.",)
        shapes |= {f"source.{n}": shape for n, shape in network.items() if n.startswith(replaced)}
        if local.scanners:
            shapes |= {"local.centres": (len(local.scanners), width), "local.scale": (width,)}
        if local.labels:
            shapes["local.head"] = (classes, classes + width + 1)
    return shapes
