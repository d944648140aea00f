"""The closed list of networks. `catalogue` describes them without importing torch."""

import os

# Read when the Hugging Face client is first imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
