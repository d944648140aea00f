"""Results by scanner, sex and age, where the files state them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from shared.imaging.cases import Details
from shared.metrics.intervals import Assessment
from target_site.labelled import Labelled

_AGE_BANDS = ((18, "0–17"), (40, "18–39"), (65, "40–64"), (float("inf"), "65 and over"))


@dataclass(frozen=True)
class Group:
    factor: str
    name: str
    review: int
    assessment: Assessment


def _age_band(details: Details) -> str:
    age = details.age
    return "" if age is None else next(name for end, name in _AGE_BANDS if age < end)


_FACTORS: dict[str, Callable[[Details], str]] = {
    "scanner": lambda details: details.scanner,
    "sex": lambda details: details.sex,
    "age": _age_band,
}


def break_down(cases: Labelled) -> list[Group]:
    groups = []
    for factor, value_of in _FACTORS.items():
        rows = defaultdict(list)
        for row, it in enumerate(cases.answers):
            rows[value_of(it.case.details)].append(row)
        for name in sorted(rows, key=lambda name: (not name, name)) if any(rows) else ():
            answers = [cases.answers[row] for row in rows[name]]
            own = Labelled(cases.classes, answers, cases.truth[rows[name]])
            review = sum(it.status == "review" for it in answers)
            groups.append(Group(factor, name or "not stated", review, own.assess()))
    return groups
