"""Route each image's 11,236 capsules once, so that a step need only take the 32 that result."""

import copy
import io
from dataclasses import replace

import torch
from torch import nn

from shared.compute.encoding import Encoded
from shared.compute.hardware import Hardware
from shared.compute.rows import Rows
from shared.compute.views import View
from shared.networks.capsules import CapsuleNeck
from shared.networks.network import Network
from target_site.adaptation.objective import Unlabelled

_VIEWS: tuple[View, ...] = ("plain", "rotated")


@torch.no_grad()
def above_first_capsules(
    network: Network, cases: Unlabelled, hardware: Hardware
) -> tuple[Network, Unlabelled]:
    """The network's remaining layers, which are shared with it, and the cases as they see them."""
    neck, rows, routed = network.neck, cases.rows, Rows(io.BytesIO())
    assert isinstance(neck, CapsuleNeck) and cases.first_reading
    for index, case in enumerate(rows.cases):
        views = {
            view: neck.first(hardware.send(rows.batch([index], [view]).rows).to(hardware.dtype))
            for view in _VIEWS
            if rows.has(index, view)
        }
        on_host = {view: capsules.cpu() for view, capsules in views.items()}
        routed.add(case, Encoded(rows.digests[index], on_host, (), rows.concerns[index]))
    rest = copy.deepcopy(network, {id(it): it for it in network.children()})
    rest.neck = nn.Sequential(neck.second, nn.Flatten())
    # Convolutions that were never pre-trained are poor judges of which scans look alike.
    features = cases.first_reading.features
    reading = replace(cases.first_reading, summaries=features)
    return rest, Unlabelled(routed, cases.indices, features.std(dim=0) + 1e-6, reading)
