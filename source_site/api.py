"""The source's commands as functions. docs/python.md lists them."""

from shared.audit.findings import audit
from shared.errors import Refusal
from shared.imaging.arrays import case_from_array
from shared.pacs.pulling import pull
from shared.report.page import write_report
from shared.survey import scan
from source_site.export import export
from source_site.training import train
from source_site.training_report import training_report

__all__ = [
    "Refusal",
    "audit",
    "case_from_array",
    "export",
    "pull",
    "scan",
    "train",
    "training_report",
    "write_report",
]
