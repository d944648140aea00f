"""Hospital B: verifies a bundle, adapts it to local scans and predicts."""
