"""Which cases a person must review, and why. Nothing switches this off."""

from collections.abc import Sequence

import torch

from shared.bundle.local import LocalFindings, ScannerCheck
from shared.compute.inference import Reading
from shared.compute.likeness import Spread
from shared.imaging.cases import Case
from shared.storage.home import Home
from target_site.checks import DOUBTED, doubted_scanners, last_check
from target_site.fit import DOMINANT_SHARE, by_scanner, fit_objection, novel
from target_site.model import Model
from target_site.models import stored

_ADAPT = "Run `target-site adapt` on such scans"
_LABEL = "Label the cases that `target-site adapt --to-label FILE` lists, and adapt with --labels"
_FEWEST_FOR_A_TYPICAL_SCAN = 8
_FEWEST_FOR_A_MIX = 30
_NEARLY_DOMINANT = 0.8
_MOST_GROWTH = 2


def review_reasons(
    home: Home, model: Model, cases: Sequence[Case], by_source: Reading
) -> list[str]:
    """One for each case, empty where the model may answer."""
    adapted, checked = model.manifest.local is not None, model
    if not adapted and (identity := last_check(home, model.bundle.identity)):
        checked = Model(stored(home, identity), model.hardware)
    local = checked.manifest.local
    if local is None:
        return [f"this model was never checked at this site. {_ADAPT}"] * len(cases)

    lineage = model.manifest.lineage
    doubted = doubted_scanners(home, lineage.parent if lineage else model.bundle.identity)
    reasons, unfamiliar = [""] * len(cases), novel(model, by_source.summaries)
    positions = {scanner.name: position for position, scanner in enumerate(local.scanners)}
    for name, indices in by_scanner(cases).items():
        if name not in positions:
            found = [f"this scanner was never checked. {_ADAPT}"] * len(indices)
        elif objection := _objection(local.scanners[positions[name]], adapted, name in doubted):
            found = [objection] * len(indices)
        else:
            scanner = local.scanners[positions[name]]
            # Labels cleared it though it is unlike the source, so its own scans are the measure.
            unfamiliar[indices] &= not scanner.mostly_novel
            indices = indices[~unfamiliar[indices]]
            centre = checked.tensor("local.centres")[positions[name]]
            spread = Spread(centre, checked.tensor("local.scale"))
            found = _drift(model, local, scanner, spread, by_source.of(indices))
        for index, reason in zip(indices.tolist(), found, strict=True):
            reasons[index] = reason
    for index in unfamiliar.nonzero()[:, 0].tolist():
        reasons[index] = "this image is unlike the training data. Check that it is a chest scan"
    return reasons


def _objection(scanner: ScannerCheck, adapted: bool, doubted: bool) -> str:
    # Labels that cleared an adapted model say nothing for its source.
    if adapted and scanner.labels and scanner.labels.supports_use:
        return ""
    if scanner.cleared and not scanner.objection and not doubted:
        return ""
    if adapted and (labels := scanner.labels):
        return (
            f"local labels do not show that the model fits: balanced accuracy "
            f"{labels.balanced_accuracy:.0%} ({labels.low:.0%} to {labels.high:.0%}). "
            "Label more cases, and adapt with --labels again"
        )
    return f"the model does not seem to fit here: {scanner.objection or DOUBTED}. {_LABEL}"


def _drift(
    model: Model, local: LocalFindings, scanner: ScannerCheck, spread: Spread, reading: Reading
) -> list[str]:
    count = len(reading.scores)
    if count == 0:
        return []
    distances, predicted = spread.distances(reading.summaries), reading.scores.argmax(dim=1)
    drifted = distances > scanner.lone_drift_limit
    if count >= _FEWEST_FOR_A_TYPICAL_SCAN and distances.median() > scanner.drift_limit:
        drifted = torch.ones_like(drifted)
    if count >= _FEWEST_FOR_A_MIX:
        commonest = int(predicted.mode().values)
        as_before = commonest == scanner.commonest and scanner.commonest_share >= _NEARLY_DOMINANT
        if (predicted == commonest).float().mean() >= DOMINANT_SHARE and not as_before:
            return [f"the scans have drifted: nearly all now get one class. {_ADAPT}"] * count
    # A check on a handful of scans must not vouch for thousands.
    if count >= _MOST_GROWTH * scanner.cases and not (
        scanner.labels and scanner.labels.supports_use
    ):
        mix, summaries = local.expected_mix, reading.summaries
        if objection := fit_objection(model, summaries, spread.scale, predicted, mix):
            return [f"the model does not seem to fit these scans: {objection}. {_ADAPT}"] * count
    reason = f"this scan has drifted from those that the model was checked on. {_ADAPT}"
    return [reason if it else "" for it in drifted.tolist()]
