"""How well a model does on this site's labelled scans."""

from target_site.evaluation.job import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
