"""Whether a model seems to fit each of a site's scanners, judged without labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from shared.bundle.local import ScannerCheck
from shared.bundle.manifest import Manifest
from shared.compute.inference import Reading
from shared.compute.likeness import MOST_COMPARED, Spread, agreement, discord
from shared.errors import WrongUsage
from shared.imaging.cases import Case
from shared.sheets.classes import label_key
from target_site.model import Model

FEWEST_TO_CHECK = 10
DOMINANT_SHARE = 0.9

_DOMINANT_FINDING_OF_CAPSULES = 0.75
"""Stricter, since capsules cannot be tested on two halves of their evidence."""
_MIX_TOLERANCE = 0.3
_DISCORD_ALLOWANCE = 0.25
_MENDABLE_DISCORD = 0.5
"""Below this most look-alikes agree, and adapting mends the rest."""
_HIGH_DISCORD = 0.45
_LEAST_AGREEMENT = 0.75
_FEWEST_IN_MINORITY = 5
_MIXED_SHARE = 0.25
_FEWEST_EXPECTED = 20
_USUAL_DISCORD = ((10, 0.85), (50, 0.45), (150, 0.35), (400, 0.3))
"""For a source that could not state its own, as under differential privacy."""
_MOST_NOVEL_SHARE = 0.5

Mix = tuple[float | None, ...]


@dataclass(frozen=True)
class SiteCheck:
    scanners: tuple[ScannerCheck, ...]
    centres: Tensor
    """Each scanner's typical scan, from which later drift is measured."""
    scale: Tensor
    usable: Tensor
    """Whether each case is familiar, and from a scanner that the model fits."""


def expected_mix(stated: Mapping[str, float], classes: Sequence[str]) -> Mix:
    """Each class's share, or None where it is neither stated nor implied."""
    shares = {label_key(name): share for name, share in stated.items()}
    keys = [label_key(name) for name in classes]
    if unknown := [name for name in stated if label_key(name) not in keys]:
        raise WrongUsage(
            f'The expected mix names "{unknown[0]}", but the classes are {", ".join(classes)}.'
        )
    total = sum(shares.values())
    if (
        min(shares.values(), default=0) < 0
        or total > 1.02
        or (len(shares) == len(keys) and total < 0.98)
    ):
        raise WrongUsage(f"The expected shares add up to {total:.0%}. Make them add up to 100%.")
    rest = max(0, 1 - total) if len(shares) == len(keys) - 1 else None
    return tuple(shares.get(key, rest) for key in keys) if shares else ()


def by_scanner(cases: Sequence[Case]) -> dict[str, Tensor]:
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[case.details.scanner[:300]].append(index)
    return {name: torch.tensor(groups[name]) for name in sorted(groups)}


def novel(model: Model, summaries: Tensor) -> Tensor:
    """Whether each scan is unlike the training data."""
    if model.training_spread is None or model.manifest.fit is None:
        return torch.zeros(len(summaries), dtype=torch.bool)
    distances = model.training_spread.distances(summaries, model.manifest.network.peaks)
    return distances > model.manifest.fit.novelty_limit


def check_site(
    model: Model, cases: Sequence[Case], digests: Sequence[str], by_source: Reading, mix: Mix
) -> SiteCheck:
    summaries, predicted = by_source.summaries, by_source.scores.argmax(dim=1)
    scale = (model.training_spread or Spread.of(summaries)).scale
    familiar = ~novel(model, summaries)
    checks, centres, usable = [], [], torch.zeros_like(familiar)
    for name, with_copies in by_scanner(cases).items():
        # Copies are each other's look-alikes, and would make any model seem consistent.
        every = torch.tensor([*{digests[index]: index for index in with_copies.tolist()}.values()])
        kept = every[familiar[every]]
        mostly_novel = len(kept) < (1 - _MOST_NOVEL_SHARE) * len(every)
        if mostly_novel:
            objection, kept = "most of its scans are unlike the training data", every
        else:
            objection = fit_objection(model, summaries[kept], scale, predicted[kept], mix)
        usable[kept] = not objection
        centre = Spread.of(summaries[kept]).mean
        # A scan lies further from a centre that it had no part in.
        unseen = (len(kept) / max(1, len(kept) - 1)) ** 2
        distances = (unseen * Spread(centre, scale).distances(summaries[kept])).clamp(min=1e-3)
        centres.append(centre)
        checks.append(
            ScannerCheck(
                name=name,
                cases=len(every),
                objection=objection,
                commonest=int(predicted[kept].mode().values),
                mostly_novel=mostly_novel,
                commonest_share=predicted[kept].bincount().max().item() / len(kept),
                drift_limit=round(distances.quantile(0.9).item() * 1.05, 4),
                lone_drift_limit=round(
                    distances.quantile(0.95 if mostly_novel else 1).item() * 1.25, 4
                ),
            )
        )
    return SiteCheck(tuple(checks), torch.stack(centres), scale, usable)


def mix_objection(manifest: Manifest, predicted: Tensor, mix: Mix) -> str:
    """A model that has learnt the wrong thing tends to give one answer to everyone."""
    classes, network = manifest.classes, manifest.network
    shares = (predicted.bincount(minlength=len(classes)) / len(predicted)).tolist()
    chance = len(predicted) ** -0.5
    for name, share, expected in zip(classes, shares, mix or [None] * len(classes), strict=True):
        said = f'it calls {share:.0%} of the scans "{name}"'
        if expected is None:
            strict = network.neck == "capsules" and classes.index(name) != network.normal_class
            if share >= (_DOMINANT_FINDING_OF_CAPSULES if strict else DOMINANT_SHARE):
                return f"{said}; if that is right for this site, say so with --expect"
            continue
        far_off = abs(share - expected) > max(_MIX_TOLERANCE, chance)
        hardly_found = expected * len(predicted) >= _FEWEST_EXPECTED and share < expected / 4
        if far_off or hardly_found or (share >= DOMINANT_SHARE and expected < 0.75):
            return f"{said}, where {expected:.0%} are expected"
    return ""


def fit_objection(
    model: Model, summaries: Tensor, scale: Tensor, predicted: Tensor, mix: Mix
) -> str:
    reference, count = model.manifest.fit, len(predicted)
    if reference is None:
        return "the source had too few patients to say what its scans look like"
    if count < FEWEST_TO_CHECK:
        return f"there are too few scans to check: {count}, of {FEWEST_TO_CHECK} needed"
    if objection := mix_objection(model.manifest, predicted, mix):
        return objection
    # The signs below are about telling classes apart, so they need cases of more than one.
    minority = count - int(predicted.bincount().max())
    if minority < _FEWEST_IN_MINORITY:
        return ""
    curve = [(it.cases, it.value) for it in reference.discord] or _USUAL_DISCORD
    sizes, values = zip(*curve, strict=True)
    at_source = float(np.interp(np.log(min(count, MOST_COMPARED)), np.log(sizes), values))
    here, by_chance = discord(summaries, scale, predicted), 0.5 / minority**0.5
    # A rare class has few look-alikes of its own.
    rarity = max(0, 1 - minority / count / _MIXED_SHARE)
    limit = at_source + (_DISCORD_ALLOWANCE + rarity / 2) * (1 - at_source) + by_chance
    if here > max(limit, _MENDABLE_DISCORD):
        return (
            f"it gives look-alike scans different classes {here:.0%} as often as chance "
            f"would, against {at_source:.0%} at the source"
        )
    # A source that was itself inconsistent sets a limit that almost anything would pass.
    if reference.agreement and here > _HIGH_DISCORD and minority >= _MIXED_SHARE * max(count, 100):
        halves = agreement(model.source, summaries)
        if halves is not None and halves < min(_LEAST_AGREEMENT * reference.agreement, 0.5):
            return (
                f"two halves of its evidence hardly agree: their correlation is {halves:.2f}, "
                f"against {reference.agreement:.2f} at the source"
            )
    return ""
