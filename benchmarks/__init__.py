"""Accuracy and speed: the only code that sees both sites' data. Not installed."""
