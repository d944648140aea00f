"""Whether a private run can be had."""

from collections.abc import Iterable
from dataclasses import dataclass

from shared.errors import Refusal, WrongUsage
from source_site.recipes import SourceRecipe
from source_site.runs import Run

DEFAULT_DELTA = 1e-6
"""Well below one over any hospital's patients. It is fixed, since their number is private."""

_EPSILONS = (0.1, 100)
_DELTAS = (1e-12, 1e-3)


@dataclass(frozen=True)
class Request:
    epsilon: float
    delta: float
    steps: int | None
    epochs: int | None


def private_request(
    epsilon: float | None,
    delta: float | None,
    recipe: SourceRecipe,
    earlier: Run | None,
    *,
    epochs: int | None,
    steps: int | None,
    batch_size: int | None,
) -> Request | None:
    if epsilon is None:
        if delta is not None:
            raise WrongUsage("--delta belongs to a private run. Add --epsilon, such as 8.")
        return None
    delta = DEFAULT_DELTA if delta is None else delta
    for name, value, (least, most) in ("epsilon", epsilon, _EPSILONS), ("delta", delta, _DELTAS):
        if not least <= value <= most:
            raise WrongUsage(f"--{name} is {value:g}. Give a number from {least:g} to {most:g}.")
    if earlier and earlier.manifest.privacy.guarantee is None:
        raise Refusal(
            f"Run {earlier.id} was not private, so no run that starts from it can be. "
            "Leave out --from-run, or name a run that was trained with --epsilon."
        )
    if recipe.neck != "standardised" or not recipe.frozen:
        raise WrongUsage(
            "--epsilon trains a linear layer above a frozen backbone. Use the default recipe, "
            "without --no-freeze, and a backbone other than covid-caps."
        )
    if batch_size:
        raise WrongUsage(
            "A private step takes each patient by a toss of a coin. Leave out --batch-size."
        )
    return Request(epsilon, delta, steps, epochs)


def refuse_telling_classes(patients_and_labels: Iterable[tuple[str, str]]) -> None:
    """Class names are exported as they are, so none may exist for one patient's sake."""
    owners: dict[str, set[str]] = {}
    for patient, label in patients_and_labels:
        owners.setdefault(label, set()).add(patient)
    for label in sorted(owners):
        if len(owners[label]) == 1:
            raise Refusal(
                f'One patient alone is "{label}", and the bundle would name that class. '
                f'Merge it into another, or drop it with --map "{label}=".'
            )
