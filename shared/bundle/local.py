"""What the target learnt of a model from its own scans. It never leaves that site."""

from typing import Annotated, Literal

from pydantic import Field

from shared.bundle.confidence import Confidence
from shared.bundle.quantities import Positive, Share
from shared.schema import RecipeName, Record

Count = Annotated[int, Field(ge=0)]
Outcome = Literal["adapted", "too few scans", "collapsed", "unfit"]


class LabelEstimate(Record):
    """Balanced accuracy on local labels, each patient scored by a fit that left them out."""

    cases: Count
    patients: Count
    balanced_accuracy: Share
    low: Share
    high: Share
    supports_use: bool

    @property
    def rules_out_use(self) -> bool:
        return self.high < 0.6


class ScannerCheck(Record):
    """The fit check of one scanner. Plain images, which name none, count as one."""

    name: Annotated[str, Field(max_length=300)]
    cases: Count
    objection: Annotated[str, Field(max_length=1000)] = ""
    """Why the model does not seem to fit, judged without labels."""
    commonest: Count = 0
    """The class that the source's model predicted most."""
    commonest_share: Share = 0
    mostly_novel: bool = False
    drift_limit: Positive = 1
    """How far a batch's typical scan may lie from this scanner's centre."""
    lone_drift_limit: Positive = 1
    labels: LabelEstimate | None = None

    @property
    def cleared(self) -> bool:
        """Whether the adapted model may answer. Labels that settle it have the last word."""
        if self.labels and (self.labels.supports_use or self.labels.rules_out_use):
            return self.labels.supports_use
        return not self.objection


class LocalFindings(Record):
    outcome: Outcome = "adapted"
    """Anything but `adapted` means that g is still the source's."""
    recipe: RecipeName = "default"
    cases: Count = 0
    changed: Count = 0
    """Cases whose likeliest class is no longer the source's."""
    temperature: Positive = 1
    """What scores were divided by while adapting. It is no calibration for this site."""
    source_temperature: Positive = 1
    backbone_changed: bool = False
    expected_mix: tuple[Share | None, ...] = ()
    scanners: Annotated[tuple[ScannerCheck, ...], Field(max_length=1000)] = ()
    labels: LabelEstimate | None = None
    """With it comes `local.head`, fitted to those labels."""
    confidence: Confidence | None = None
