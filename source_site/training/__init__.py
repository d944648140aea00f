"""From labelled scans to a finished run."""

from source_site.training.job import Training, train

__all__ = ["Training", "train"]
