"""The closed list of networks. `catalogue` describes them without importing torch."""
