"""What both hospitals need: imaging, networks, compute, metrics, bundles and their audit."""
