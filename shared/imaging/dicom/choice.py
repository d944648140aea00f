"""Which of a study's suitable series, passes or views is the one to read."""

import re
from collections.abc import Callable, Sequence

from shared.imaging.dicom.passes import Pass, position
from shared.imaging.dicom.records import Frame, Series
from shared.imaging.dicom.syntaxes import syntax_problem
from shared.imaging.spacing import SLAB_MM, gaps, usual_step

_LUNG_LENGTH_MM = 300
_SIDE_STUDY = re.compile(r"\bEXP(IR\w*)?\b|\bPRONE\b|\bMIN?I?P\b", re.IGNORECASE)
_LUNG_KERNEL = re.compile(r"LUNG|\b[BI][A-Z]?[5-8]\d|\bFC5\d|\bY[A-C]\b", re.IGNORECASE)


def problem_of(frame: Frame) -> str:
    return frame.problem or syntax_problem(frame.syntax, frame.bits)


def choose(candidates: list[Pass], preferred: Sequence[str]) -> Pass:
    """The site's preference decides. Then CT goes before X-ray, and ties go to the first."""
    candidates = _best(candidates, lambda each: -_preference(each[0].frame.series, preferred))
    stacks = [each for each in candidates if each[0].frame.series.modality == "ct"]
    if not stacks:
        return max(candidates, key=lambda views: _xray_merit(views[0].frame))
    # A few slices, such as a bolus tracker's, lose whatever they are called.
    stacks = _longest(stacks, 0.4)
    stacks = _best(stacks, lambda stack: stack[0].frame.series.chest)
    stacks = _best(stacks, lambda stack: not _SIDE_STUDY.search(stack[0].frame.series.description))
    # The chest is above the abdomen.
    stacks = _best(stacks, lambda stack: position(stack[0]), slack=_LUNG_LENGTH_MM / 2)
    return max(_longest(stacks, 0.85), key=_ct_merit)


def _best(candidates: list[Pass], merit: Callable[[Pass], float], slack: float = 0) -> list[Pass]:
    least = max(map(merit, candidates)) - slack
    return [each for each in candidates if merit(each) >= least]


def _longest(stacks: list[Pass], share: float) -> list[Pass]:
    enough = share * min(max(map(_coverage, stacks)), _LUNG_LENGTH_MM)
    return [stack for stack in stacks if _coverage(stack) >= enough]


def _preference(series: Series, preferred: Sequence[str]) -> int:
    def matches(wanted: str) -> bool:
        if re.fullmatch(r"\d+(\.\d+){2,}", wanted):
            return wanted == series.uid
        if wanted.isdecimal():
            return wanted.lstrip("0") == series.number.lstrip("0")
        return _plain(wanted) in _plain(series.description)

    return next((at for at, each in enumerate(preferred) if matches(each)), len(preferred))


def _plain(words: str) -> str:
    return " ".join(words.casefold().split())


def _step(stack: Pass) -> float:
    return usual_step([position(each) for each in stack])


def _coverage(stack: Pass) -> float:
    """Millimetres really imaged, so that two slices far apart do not count as a long scan."""
    thickness = stack[0].frame.series.thickness or SLAB_MM
    return len(stack) * min(_step(stack), max(2 * thickness, SLAB_MM))


def _ct_merit(stack: Pass) -> tuple[float, ...]:
    first = stack[0].frame
    series = first.series
    return (
        not any(problem_of(each.frame) for each in stack),
        not gaps([position(each) for each in stack]),
        series.oriented,
        not series.derived,
        not first.lossy,
        bool(_LUNG_KERNEL.search(f"{series.kernel} {series.description}")),
        -abs(round(_step(stack), 1) - SLAB_MM),
    )


def _xray_merit(frame: Frame) -> tuple[float, ...]:
    series = frame.series
    return (
        not series.concern,
        series.chest,
        ("", "AP", "PA").index(series.view),
        not problem_of(frame),
        not series.derived,
        not frame.lossy,
        # An exposure is repeated because the earlier one was poor.
        int(series.number) if series.number.isdecimal() else 0,
        frame.number,
    )
