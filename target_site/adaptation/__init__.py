"""From a verified bundle and unlabelled scans to a model for this site."""

from target_site.adaptation.job import Adaptation, adapt

__all__ = ["Adaptation", "adapt"]
