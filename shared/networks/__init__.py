"""The closed list of networks. `catalogue` describes them without importing torch."""

import os

# Read when timm first imports the Hugging Face client.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
