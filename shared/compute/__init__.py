"""From pixels to features to scores, and the one training loop."""
