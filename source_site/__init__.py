"""Hospital A: trains a classifier and exports it as a signed bundle."""
