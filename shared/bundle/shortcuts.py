"""What the source's labels owe to things other than the lungs. It holds no value of any case."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from shared.bundle.quantities import Share
from shared.schema import Record

Factor = Literal["scanner", "view", "age", "sex", "image size"]

FEWEST_PATIENTS = 10
_MARGIN = 0.05


class Shortcut(Record):
    """Cross-validated balanced accuracy from these factors alone, with its 95% interval."""

    factors: Annotated[tuple[Factor, ...], Field(min_length=1, max_length=5)]
    balanced_accuracy: Share
    low: Share
    high: Share

    def describe(self) -> str:
        return (
            f"{self.balanced_accuracy:.0%} balanced accuracy from {_joined(self.factors, 'and')} "
            f"alone (95% interval {self.low:.0%} to {self.high:.0%})"
        )


class ShortcutCheck(Record):
    chance: Share
    too_few_patients: bool = False
    measured: Annotated[tuple[Shortcut, ...], Field(max_length=6)] = ()
    uniform: Annotated[tuple[Factor, ...], Field(max_length=5)] = ()
    """The same in every case, so no shortcut."""
    unstated: Annotated[tuple[Factor, ...], Field(max_length=5)] = ()

    @property
    def found(self) -> tuple[Shortcut, ...]:
        """Those that are clearly better than chance, strongest first."""
        clear = [each for each in self.measured if each.low > self.chance + _MARGIN]
        return tuple(sorted(clear, key=lambda each: -each.balanced_accuracy))

    def describe(self) -> str:
        if self.too_few_patients:
            return f"Could not check for shortcuts: that needs {FEWEST_PATIENTS} patients."
        unstated = f"the files state no {_joined(self.unstated, 'or')}"
        if not self.measured and self.unstated:
            return f"Could not check for shortcuts: {unstated}."
        return self._finding() + (f" Not checked: {unstated}." if self.unstated else "")

    def _finding(self) -> str:
        chance = f"chance is {self.chance:.0%}"
        if self.found:
            shown = [each for each in self.found if len(each.factors) == 1] or self.found
            return (
                f"Shortcut found: the training labels can be told without seeing the lungs, with "
                f"{'; '.join(each.describe() for each in shown)}, where {chance}. The model may "
                "have learnt this in place of the disease, and fail where it does not hold."
            )
        if not self.measured:
            return f"No shortcut found: all cases have the same {_joined(self.uniform, 'and')}."
        best = max(self.measured, key=lambda each: each.balanced_accuracy)
        return f"No clear shortcut found: at best {best.describe()}, where {chance}."


def _joined(words: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
