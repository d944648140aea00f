"""The target's commands as functions. docs/python.md lists them."""

from pathlib import Path

from shared.audit.findings import audit
from shared.errors import Refusal
from shared.imaging.arrays import case_from_array
from shared.keys.keyring import pin
from shared.pacs.pulling import pull
from shared.report.page import write_report
from shared.storage.home import Home
from shared.survey import scan
from target_site.adaptation import adapt
from target_site.confidence import calibrate
from target_site.evaluation import evaluate
from target_site.explanation import explain
from target_site.prediction import predict
from target_site.reports import adaptation_report, evaluation_report, prediction_report

__all__ = [
    "Refusal",
    "adapt",
    "adaptation_report",
    "audit",
    "calibrate",
    "case_from_array",
    "evaluate",
    "evaluation_report",
    "explain",
    "predict",
    "prediction_report",
    "pull",
    "scan",
    "trust",
    "write_report",
]


def trust(key: Path, fingerprint: str) -> None:
    """Pin a source's public key, if it has the fingerprint that came by another channel."""
    pin(Home.of("target"), Path(key), fingerprint)
