"""The reports of `adapt`, `predict` and `evaluate`."""

from shared.report.page import write_report
from target_site.reports.pages import adaptation_report, evaluation_report, prediction_report

__all__ = ["adaptation_report", "evaluation_report", "prediction_report", "write_report"]
