"""The source's end of the service: certificates, hospitals, publishing and the server."""

import shared.service  # noqa: F401  Turns Flower's telemetry off before anything imports it.
