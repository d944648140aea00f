"""Which classes a site's labels make, and which of them means that nothing was found."""

from collections import Counter
from collections.abc import Iterable
from statistics import median

from shared.bundle.manifest import MOST_CLASSES
from shared.errors import Refusal, WrongUsage
from shared.sheets.classes import label_key

_LONGEST_NAME = 100
_FEWEST_TYPICAL = 5
_NORMAL_NAMES = (
    "normal",
    "no finding",
    "healthy",
    "negative",
    "neg",
    "control",
    "no",
    "false",
    "0",
)
_NEGATIONS = ("non ", "non", "no ", "not ")


def class_names(labels: Iterable[str]) -> tuple[str, ...]:
    counts = Counter(labels)
    if len(counts) < 2:
        found = f'Every usable case is "{next(iter(counts))}"' if counts else "No case is usable"
        raise Refusal(
            f"{found}, and a classifier needs at least two classes. Add scans of another class; "
            "`source-site scan` shows what is read and how it is labelled."
        )
    # Class names leave the site, so a column of ids or of report text must never become them.
    if len(counts) > MOST_CLASSES or (
        len(counts) > 4 and median(counts.values()) < _FEWEST_TYPICAL
    ):
        raise Refusal(
            f"{counts.total():,} cases have {len(counts):,} different labels, which look like ids "
            f"or free text. Name the column of diagnoses with --column label=HEADER, or group "
            f"them with --map into at most {MOST_CLASSES} classes."
        )
    if counts.total() >= 4 * _FEWEST_TYPICAL and min(counts.values()) == 1:
        lone = min(counts, key=counts.__getitem__)
        raise Refusal(
            f'Only one case is labelled "{lone}". That is too few to learn, and a class\'s name '
            f'leaves the site. Correct the label, or leave the case out with --map "{lone}=".'
        )
    if max(map(len, counts)) > _LONGEST_NAME:
        raise Refusal(f"A label is over {_LONGEST_NAME} characters long. Shorten it with --map.")
    return tuple(sorted(counts))


def normal_class(classes: tuple[str, ...], named: str | None, studies: bool) -> int | None:
    keys = [label_key(name).replace("_", " ").replace("-", " ") for name in classes]
    if named is not None:
        if named == "-":
            return None
        if label_key(named) not in map(label_key, classes):
            raise WrongUsage(f'--normal-class "{named}" is none of {", ".join(classes)}.')
        return list(map(label_key, classes)).index(label_key(named))
    plain = (keys.index(name) for name in _NORMAL_NAMES if name in keys)
    negated = (keys.index(no + key) for key in keys for no in _NEGATIONS if no + key in keys)
    found = next(plain, next(negated, None))
    if found is None and studies:
        raise WrongUsage(
            f"A study is judged by its least normal slices, but none of {', '.join(classes)} reads "
            "as normal. Name that class with --normal-class, or give --normal-class - if none is."
        )
    return found
