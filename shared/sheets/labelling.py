"""Gives each case at most one class, and names everything that was left out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shared.console.messages import listing
from shared.errors import Refusal
from shared.imaging.cases import Case
from shared.sheets.classes import NoClass, read_classes
from shared.sheets.matching import Match

_MOST_NAMED = 5


@dataclass(frozen=True)
class Labelling:
    cases: list[Case]
    """Every case, labelled or not, with the sheet's patients merged in."""
    labels: dict[str, str]
    """The class of each case that has one, by case id."""
    problems: list[str]
    """What was left out and why, gravest first."""


@dataclass(frozen=True, slots=True)
class Claim:
    """A row or a folder that says what a scan shows."""

    label: str
    match: Match
    row: int | None = None


def settle(
    origin: str,
    cases: list[Case],
    claims: list[Claim],
    mapping: Mapping[str, str],
    classes: Sequence[str] | None,
) -> Labelling:
    blank = {case for claim in claims if not claim.label for case in claim.match.cases}
    claims = [claim for claim in claims if claim.label]
    meanings = read_classes((claim.label for claim in claims), mapping, classes or ())
    votes: dict[str, dict[str, list[Claim]]] = defaultdict(lambda: defaultdict(list))
    doubts: dict[str, list[Claim]] = defaultdict(list)
    strays: dict[str, list[Claim]] = defaultdict(list)
    doubted: set[str] = set()
    for claim in claims:
        meaning = meanings[claim.label]
        if claim.match.problem:
            (doubts if claim.match.cases else strays)[claim.match.problem].append(claim)
        elif isinstance(meaning, NoClass):
            doubts[meaning.reason].append(claim)
            doubted.update(claim.match.cases)
        else:
            votes[claim.match.cases[0]][meaning].append(claim)
    if classes is not None:
        _refuse_unknown(origin, votes, classes)

    labels, problems = {}, []
    for case in cases:
        names = votes.get(case.id, {})
        if len(names) > 1:
            both = " and ".join(f'"{name}"' for name in names)
            place = _place(origin, [claim for each in names.values() for claim in each])
            problems.append(f"{place}: scan {case.id} is both {both}. Keep one of them.")
        elif names and case.id not in doubted:
            (labels[case.id],) = names
    for reason, each in doubts.items():
        scans = [case for claim in each if not claim.match.problem for case in claim.match.cases]
        left_out = f" Left out: {_some(scans)}." if scans else ""
        problems.append(f"{_place(origin, each)}: {reason}{left_out}")
    claimed = {case for claim in claims for case in claim.match.cases}
    unclaimed = [case.id for case in cases if case.id not in claimed]
    for ids, cause in (
        ([case for case in unclaimed if case in blank], "the label is empty for"),
        ([case for case in unclaimed if case not in blank], "there is no label for"),
    ):
        if ids:
            scans_left = f"{len(ids):,} scan{'s' * (len(ids) > 1)}"
            problems.append(f"{origin}: {cause} {scans_left}, left out: {_some(ids)}.")
    problems += [f"{_place(origin, each)}: {reason}" for reason, each in strays.items()]
    if not labels:
        raise Refusal(f"{origin} gives no scan a label.\n{listing(problems)}")
    return Labelling(cases, labels, problems)


def _refuse_unknown(
    origin: str, votes: Mapping[str, Mapping[str, list[Claim]]], classes: Sequence[str]
) -> None:
    unknown: dict[str, list[Claim]] = defaultdict(list)
    for names in votes.values():
        for name in names.keys() - set(classes):
            unknown[name] += names[name]
    if unknown:
        places = [f'"{name}" ({_place(origin, unknown[name])})' for name in sorted(unknown)]
        first = min(unknown)
        raise Refusal(
            f"The model does not know the label{'s' * (len(places) > 1)} {_some(places)}. "
            f"Its classes are {', '.join(classes)}. Give each a class, as in "
            f'--map "{first}={classes[0]}", or leave it out with --map "{first}=".'
        )


def _place(origin: str, claims: list[Claim]) -> str:
    rows = sorted(claim.row for claim in claims if claim.row)
    return f"{origin}, row{'s' * (len(rows) > 1)} {_some(rows)}" if rows else origin


def _some(items: Sequence[object]) -> str:
    names = [str(item) for item in items[:_MOST_NAMED]]
    if len(items) > _MOST_NAMED:
        names.append(f"{len(items) - _MOST_NAMED:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
