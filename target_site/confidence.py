"""The `calibrate` job: local labels give a model honest probabilities, and rules for using them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shared.bundle.confidence import Confidence
from shared.bundle.signed import Bundle
from shared.compute.hardware import Hardware
from shared.errors import Refusal, WrongUsage
from shared.intake import Labels, Scans
from shared.keys.private import signing_key
from shared.metrics.decisions import Wishes, fit_confidence
from shared.metrics.intervals import Assessment
from shared.metrics.scores import Scores, score
from shared.metrics.thresholds import patients_needed, predictive_values
from shared.storage.home import Home
from target_site.answers import class_named, open_model
from target_site.checks import SeenLabels, remember_labels, seen_labels
from target_site.labelled import Labelled, LocalLabels, local_labels
from target_site.models import publish

FEWEST_PATIENTS = 10


@dataclass(frozen=True)
class PredictiveValues:
    prevalence: float
    positive: float | None
    negative: float | None


@dataclass(frozen=True)
class SetResults:
    coverage: dict[str, float]
    """The share of each class's cases whose set holds it."""
    mean_size: float
    doubtful: float
    """The share of cases that go to review for having several classes in their set."""


@dataclass(frozen=True)
class Calibration:
    """Every figure but `before` is out-of-fold."""

    bundle: Bundle
    confidence: Confidence
    labels: LocalLabels
    before: Scores
    after: Assessment
    predictive_values: PredictiveValues | None
    sets: SetResults | None


def calibrate(
    model: Path | None = None,
    data: Scans = None,
    labels: Labels = None,
    out: Path | None = Path("calibrated.pt"),
    *,
    sensitivity: tuple[str, float] | None = None,
    prevalence: float | None = None,
    coverage: float | None = None,
    columns: Sequence[str] = (),
    mapping: Sequence[str] = (),
    hu_offset: int | None = None,
    device: str | Hardware = "auto",
) -> Calibration:
    """Sign a copy of an adapted model with a new calibration, in place of any earlier one.

    `sensitivity`, as in ("covid", 0.95), sets an operating point; `coverage` sets prediction sets.
    """
    _check_rates(sensitivity, prevalence, coverage)
    home, loaded = open_model(model, device)
    manifest = loaded.manifest
    if manifest.local is None:
        raise Refusal(
            "This is a source's model, and a calibration belongs to one that was checked here. "
            "Run `target-site adapt`, and calibrate the model that it writes."
        )
    wishes = Wishes(
        sensitivity
        and (manifest.classes.index(class_named(loaded, sensitivity[0])), sensitivity[1]),
        coverage,
    )
    signing_key(home)
    found = local_labels(home, loaded, data, labels, columns, mapping, hu_offset, exact=True)
    cases = found.unseen
    _require_enough(cases, wishes)

    confidence = fit_confidence(cases.log_probabilities, cases.truth, cases.patients, wishes)
    local = manifest.local.model_copy(update={"confidence": confidence})
    bundle = publish(
        home, manifest.model_copy(update={"local": local}), loaded.bundle.tensors, None
    )
    # The labels are on record before the file exists, so it can never be tested on them unawares.
    remember_labels(home, bundle.identity, seen_labels(home, loaded.bundle.identity))
    digests, patients = tuple(it.digest for it in cases.answers), tuple(sorted(set(cases.patients)))
    remember_labels(home, _record_name(bundle), SeenLabels(digests=digests, patients=patients))
    publish(home, bundle.manifest, bundle.tensors, out and Path(out))

    tried = cases.out_of_fold(wishes)
    after = tried.assess()
    return Calibration(
        bundle,
        confidence,
        found,
        score(cases.truth, np.exp(cases.log_probabilities), cases.classes),
        after,
        _predictive_values(after.scores, wishes, prevalence),
        _set_results(tried) if coverage else None,
    )


def calibrated_on(home: Home, bundle: Bundle) -> SeenLabels:
    return seen_labels(home, _record_name(bundle))


def _record_name(bundle: Bundle) -> str:
    return f"{bundle.identity}.calibration"


def _check_rates(
    sensitivity: tuple[str, float] | None, prevalence: float | None, coverage: float | None
) -> None:
    if prevalence is not None and sensitivity is None:
        raise WrongUsage(
            "A prevalence goes with an operating point. Add --sensitivity CLASS=SHARE."
        )
    wanted = sensitivity[1] if sensitivity else None
    for name, rate in [("sensitivity", wanted), ("prevalence", prevalence), ("coverage", coverage)]:
        if rate is not None and not 0 < rate < 1:
            raise WrongUsage(f"The {name} must lie above 0% and below 100%.")


def _require_enough(cases: Labelled, wishes: Wishes) -> None:
    patients = len(set(cases.patients))
    counts = [len(set(cases.where(cases.truth == it).patients)) for it in range(len(cases.classes))]
    needs = []
    if wishes.sensitivity:
        needs.append((*wishes.sensitivity, "sensitivity"))
    if wishes.coverage:
        needs += [(index, wishes.coverage, "coverage") for index in range(len(counts))]
    lacks = []
    if patients < FEWEST_PATIENTS or np.count_nonzero(counts) < 2:
        lacks.append(
            f"Calibrating takes {FEWEST_PATIENTS} patients, of two classes or more. "
            f"The labels give {patients}, of {np.count_nonzero(counts)}."
        )
    for index, rate, promise in needs:
        if (count := counts[index]) < (needed := patients_needed(rate)):
            in_all = f" (about {-(-needed * patients // count):,} of all classes)" if count else ""
            lacks.append(
                f"{100 * rate:g}% {promise} takes {needed:,} {cases.classes[index]} patients"
                f"{in_all}. The labels give {count:,}: label {needed - count:,} more."
            )
    if lacks:
        way_out = "Label more patients" + (", or ask for less." if needs else ".")
        raise Refusal("\n  ".join(["There are too few labels.", *lacks]) + f"\n{way_out}")


def _predictive_values(
    scores: Scores, wishes: Wishes, prevalence: float | None
) -> PredictiveValues | None:
    if wishes.sensitivity is None:
        return None
    own = list(scores.per_class.values())[wishes.sensitivity[0]]
    prevalence = prevalence or own.cases / scores.cases
    values = predictive_values(own.sensitivity or 0, own.specificity or 0, prevalence)
    return PredictiveValues(prevalence, *values)


def _set_results(cases: Labelled) -> SetResults:
    sizes = np.array([len(it.possible) for it in cases.answers])
    coverage = {
        name: float(
            np.mean([name in it.possible for it in cases.where(cases.truth == index).answers])
        )
        for index, name in enumerate(cases.classes)
    }
    return SetResults(coverage, float(sizes.mean()), float((sizes > 1).mean()))
