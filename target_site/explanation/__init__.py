"""What a model saw in a scan."""

from target_site.explanation.job import Explanation, explain

__all__ = ["Explanation", "explain"]
