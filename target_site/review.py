"""Which cases a person must review, and why. Nothing switches this off."""

from collections.abc import Sequence

import torch

from shared.bundle.local import LocalFindings, ScannerCheck
from shared.compute.inference import Reading
from shared.compute.likeness import Spread
from shared.imaging.cases import Case
from shared.storage.home import Home
from target_site.checks import last_check
from target_site.fit import DOMINANT_SHARE, by_scanner, mix_objection, novel
from target_site.model import Model
from target_site.models import stored

_ADAPT = "Run `target-site adapt` on such scans"
_LABEL = "Label the cases that `target-site adapt --to-label FILE` lists, and adapt with --labels"
_FEWEST_FOR_A_TYPICAL_SCAN = 8
_FEWEST_FOR_A_MIX = 30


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

    reasons, unfamiliar = [""] * len(cases), novel(model, by_source.summaries)
    names = [scanner.name for scanner in local.scanners]
    for name, indices in by_scanner(cases).items():
        if name not in names:
            found = [f"this scanner was never checked. {_ADAPT}"] * len(indices)
        elif objection := _objection(local.scanners[names.index(name)], adapted):
            found = [objection] * len(indices)
        else:
            indices = indices[~unfamiliar[indices]]
            centre = checked.tensor("local.centres")[names.index(name)]
            spread = Spread(centre, checked.tensor("local.scale"))
            scanner = local.scanners[names.index(name)]
            found = _drift(model, local, scanner, spread, by_source.of(indices))
        for index, reason in zip(indices.tolist(), found, strict=True):
            reasons[index] = reason
    for index in unfamiliar.nonzero()[:, 0].tolist():
        reasons[index] = "this image is unlike the training data. Check that it is a chest scan"
    return reasons


def _objection(scanner: ScannerCheck, adapted: bool) -> str:
    # Labels that cleared an adapted model say nothing for its source.
    if scanner.cleared and (adapted or not scanner.objection):
        return ""
    if adapted and (labels := scanner.labels):
        return (
            f"local labels do not show that the model fits: balanced accuracy "
            f"{labels.balanced_accuracy:.0%} ({labels.low:.0%} to {labels.high:.0%}). "
            "Label more cases, and adapt with --labels again"
        )
    return f"the model does not seem to fit here: {scanner.objection or 'see its labels'}. {_LABEL}"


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
    if count >= _FEWEST_FOR_A_MIX and scanner.commonest_share < DOMINANT_SHARE - 0.1:
        commonest = predicted.bincount().max() / count
        objection = mix_objection(model.manifest.classes, predicted, local.expected_mix)
        if commonest >= DOMINANT_SHARE and objection:
            return [f"the scans have drifted: nearly all now get one class. {_ADAPT}"] * count
    reason = f"this scan has drifted from those that the model was checked on. {_ADAPT}"
    return [reason if it else "" for it in drifted.tolist()]
