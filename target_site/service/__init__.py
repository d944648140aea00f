"""The target's end of the service: enrolling, the node, and what becomes of what it receives."""

import shared.service  # noqa: F401  Turns Flower's telemetry off before anything imports it.
