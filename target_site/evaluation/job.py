"""The `evaluate` job. No case is scored by anything that was fitted to its patient's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shared.bundle.confidence import Confidence
from shared.compute.hardware import Hardware
from shared.errors import Refusal
from shared.intake import Labels, Scans
from shared.metrics.arrays import Flags
from shared.metrics.decisions import Wishes
from shared.metrics.intervals import Assessment, Estimate, assess, gain
from target_site.answers import confidence_of, open_model
from target_site.confidence import FEWEST_PATIENTS, calibrated_on
from target_site.evaluation.groups import Group, break_down
from target_site.labelled import Labelled, LocalLabels, local_labels
from target_site.model import Model


@dataclass(frozen=True)
class Comparison:
    """The source's model on the same cases."""

    source: Assessment
    gain: Estimate
    """In balanced accuracy."""
    mended: int
    spoilt: int


@dataclass(frozen=True)
class Evaluation:
    model: Model
    labels: LocalLabels
    cases: Labelled
    overall: Assessment
    """Of every readable case, those marked review included."""
    answered: Assessment | None
    """Of the `ok` cases alone."""
    comparison: Comparison | None
    groups: list[Group]
    cross_validated: int
    """Cases that calibrated the model, and so were scored by a calibration without them."""

    @property
    def counts(self) -> dict[str, int]:
        ok = self.answered.scores.cases if self.answered else 0
        scored = len(self.cases.answers)
        return {
            "ok": ok,
            "review": scored - ok,
            "failed": len(self.labels.failed),
            "unlabelled": self.labels.unlabelled,
            "fitted_to": self.labels.trained_on + len(self.labels.unseen.answers) - scored,
        }


def evaluate(
    model: Path | None = None,
    data: Scans = None,
    labels: Labels = None,
    *,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    hu_offset: int | None = None,
    device: str | Hardware = "auto",
) -> Evaluation:
    """Score a source or adapted model, by default the approved one, against local labels."""
    home, loaded = open_model(model, device)
    found = local_labels(home, loaded, data, labels, columns, mapping, hu_offset)
    cases, cross_validated = found.unseen, 0
    if confidence := confidence_of(loaded):
        seen = calibrated_on(home, loaded.bundle)
        # Without a record of which cases calibrated the model, any of them may have.
        suspect = cases.among(seen) if seen.digests else np.ones(len(cases.answers), dtype=bool)
        cases, cross_validated = _without_hindsight(cases, suspect, confidence)
    overall, answered = cases.assess(), cases.where([it.status == "ok" for it in cases.answers])
    return Evaluation(
        loaded,
        found,
        cases,
        overall,
        answered.assess() if answered.answers else None,
        _compare(cases) if loaded.manifest.local else None,
        break_down(cases),
        cross_validated,
    )


def _without_hindsight(
    cases: Labelled, seen: Flags, confidence: Confidence
) -> tuple[Labelled, int]:
    own, others = cases.where(seen), cases.where(~seen)
    if len(set(own.patients)) < FEWEST_PATIENTS:
        if not others.answers:
            raise Refusal(
                "The model was calibrated on these patients, and they are too few to "
                f"cross-validate, which takes {FEWEST_PATIENTS}. Give more labels."
            )
        return others, 0
    point, sets = confidence.operating_point, confidence.sets
    wishes = Wishes(
        (point.class_index, point.sensitivity) if point else None, sets.coverage if sets else None
    )
    again = iter(own.out_of_fold(wishes).answers)
    answers = [next(again) if was else it for it, was in zip(cases.answers, seen, strict=True)]
    return Labelled(cases.classes, answers, cases.truth), len(own.answers)


def _compare(cases: Labelled) -> Comparison:
    probabilities = np.exp(np.array([it.source_log_probabilities for it in cases.answers]))
    before = probabilities.argmax(axis=1)
    was_right, is_right = before == cases.truth, cases.predicted == cases.truth
    return Comparison(
        assess(cases.truth, probabilities, cases.classes, cases.patients),
        gain(cases.truth, before, cases.predicted, cases.patients),
        mended=int((is_right & ~was_right).sum()),
        spoilt=int((was_right & ~is_right).sum()),
    )
