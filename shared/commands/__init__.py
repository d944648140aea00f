"""Commands that both sites have."""
