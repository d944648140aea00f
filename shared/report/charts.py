"""Charts as SVG pictures. Names are drawn as they are, never read as mathematics."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shared.console.messages import printable
from shared.metrics.arrays import Floats, Integers
from shared.metrics.scores import reliability, roc_curve
from shared.report.page import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MOST_POINTS = 60


def roc_chart(truth: Integers, probabilities: Floats, classes: Sequence[str]) -> Picture:
    counts = np.bincount(truth, minlength=len(classes))
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(_COLOURS)])
    drawn = [index for index in commonest if 0 < counts[index] < len(truth)]

    def draw(axes: "Axes") -> None:
        for index in drawn:
            axes.plot(*roc_curve(truth == index, probabilities[:, index]))
        _legend(axes, [classes[index] for index in drawn])
        _unit_square(axes, "1 - specificity", "Sensitivity")

    which = "the commonest classes" if np.count_nonzero(counts) > len(_COLOURS) else "each class"
    return _chart(draw, f"ROC curves of {which} against the rest. The diagonal is chance.")


def reliability_chart(truth: Integers, probabilities: Floats) -> Picture:
    cases, confidence, accuracy = reliability(truth, probabilities)

    def draw(axes: "Axes") -> None:
        axes.plot(confidence, accuracy, linewidth=1)
        axes.scatter(confidence, accuracy, s=12 + 220 * cases / cases.sum(), clip_on=False)
        for count, *place in zip(cases, confidence, accuracy, strict=True):
            offset = (0, -17 if place[1] > 0.5 else 10)
            axes.annotate(
                f"{count:,}", tuple(place), offset, textcoords="offset points", ha="center", size=8
            )
        _unit_square(axes, "Probability given to the likeliest class", "Share that was right")

    return _chart(
        draw, "Reliability, with each point's cases. Below the diagonal, the model is too sure."
    )


def learning_chart(losses: Sequence[float]) -> Picture:
    """Take the loss at each step."""
    stride = -(-len(losses) // _MOST_POINTS)
    starts = np.arange(0, len(losses), stride)
    ends = np.minimum(starts + stride, len(losses))

    def draw(axes: "Axes") -> None:
        axes.plot(ends, np.add.reduceat(losses, starts) / (ends - starts), marker="o")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Step", ylabel="Loss")

    return _chart(draw, "The learning curve. A falling loss shows learning, not accuracy.")


def _unit_square(axes: "Axes", across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color="#8a96a2", linestyle="--", linewidth=0.8, zorder=0)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _legend(axes: "Axes", names: Sequence[str]) -> None:
    # Names are set afterwards, since a legend may drop one that begins with an underscore.
    legend = axes.legend(axes.get_lines(), ["name"] * len(names), loc="lower right")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=printable(name[:30]), parse_math=False)


def _chart(draw: Callable[["Axes"], None], caption: str) -> Picture:
    import matplotlib
    from matplotlib.figure import Figure

    style: dict[Any, object] = {
        "svg.fonttype": "none",
        "svg.hashsalt": "cp3net",
        "font.size": 9,
        "text.usetex": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "lines.markersize": 3,
    }
    svg = io.BytesIO()
    with matplotlib.rc_context(style), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(4.8, 3.2), layout="constrained")
        axes = figure.add_subplot()
        axes.set_prop_cycle(color=_COLOURS)
        draw(axes)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Picture(svg.getvalue(), "image/svg+xml", caption)
