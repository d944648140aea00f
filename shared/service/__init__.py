"""What both ends of the service agree on. Importing this keeps Flower from calling home."""

import os

# Flower reads these as it is imported, and every child process inherits them.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)
