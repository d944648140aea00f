"""What a Structured Report says. Only an `ok` case has a finding or probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from shared.console.frame import DISCLAIMER
from shared.console.messages import printable
from shared.sheets.classes import label_key

PRIVATE_SCHEME = "99CP3NET"

_TITLE = Code("RESULT", PRIVATE_SCHEME, "Research classification result, not for diagnosis")
_STATUS = Code("STATUS", PRIVATE_SCHEME, "Status")
_REASON = Code("REASON", PRIVATE_SCHEME, "Reason")
_CLASS = Code("CLASS", PRIVATE_SCHEME, "Class")
_PROBABILITY = Code("PROBABILITY", PRIVATE_SCHEME, "Probability")
_CALIBRATION = Code("CALIBRATION", PRIVATE_SCHEME, "Calibration")
_COMMENT = Code("121106", "DCM", "Comment")
_FINDING = Code("121071", "DCM", "Finding")
_SOURCE = Code("121112", "DCM", "Source of Measurement")
_ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
_ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
_NO_UNITS = Code("1", "UCUM", "no units")

_STATUS_TEXT = {
    "ok": "ok",
    "review": "review: no finding is stated. A person must read this study.",
    "failed": "failed: the study was not analysed. A person must read it.",
}


@dataclass(frozen=True)
class Outcome:
    """One case's row of predictions."""

    status: Literal["ok", "review", "failed"]
    prediction: str = ""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    reason: str = ""
    model: str = ""
    """The bundle's identity."""
    calibrated_here: bool = False

    def __post_init__(self) -> None:
        if not self.model or (self.status == "ok" and not self.prediction):
            raise ValueError("an outcome needs its model and, if ok, its prediction")


def report_content(outcome: Outcome, images: Sequence[Dataset]) -> sr.ContainerContentItem:
    items: list[sr.ContentItem] = [
        _text(_COMMENT, f"{DISCLAIMER} No person has checked this result."),
        _text(_STATUS, _STATUS_TEXT[outcome.status]),
    ]
    if outcome.status == "ok":
        items += _finding(outcome)
    elif outcome.reason.strip():
        # A reason that names a class, as in "could be covid", would read as a finding.
        hints = any(label_key(name) in label_key(outcome.reason) for name in outcome.probabilities)
        items.append(_text(_REASON, "See the sheet of predictions." if hints else outcome.reason))
    items += [_text(_ALGORITHM_NAME, "cp3net"), _text(_ALGORITHM_VERSION, outcome.model)]
    items += [
        sr.ImageContentItem(
            _SOURCE, image.SOPClassUID, image.SOPInstanceUID, relationship_type="CONTAINS"
        )
        for image in images
    ]
    root = sr.ContainerContentItem(_TITLE, is_content_continuous=False)
    root.ContentSequence = sr.ContentSequence(items)
    return root


def _finding(outcome: Outcome) -> list[sr.ContentItem]:
    items: list[sr.ContentItem] = [_text(_FINDING, outcome.prediction)]
    for name, probability in outcome.probabilities.items():
        value = round(float(probability), 4)
        item = sr.NumContentItem(_PROBABILITY, value, _NO_UNITS, relationship_type="CONTAINS")
        item.ContentSequence = sr.ContentSequence([_text(_CLASS, name, "HAS CONCEPT MOD")])
        items.append(item)
    calibration = "calibrated" if outcome.calibrated_here else "not calibrated"
    return [*items, _text(_CALIBRATION, f"The probabilities were {calibration} at this site.")]


def _text(name: Code, value: str, relationship: str = "CONTAINS") -> sr.TextContentItem:
    return sr.TextContentItem(name, printable(value), relationship_type=relationship)
