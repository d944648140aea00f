"""Each case's telling images, beside their heat maps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.console.progress import progress
from shared.errors import Refusal
from shared.imaging.cases import Failure, Pixels
from shared.imaging.loading import load_cases, original
from shared.metrics.arrays import Floats
from shared.report.heatmaps import side_by_side, stacked
from target_site.answers import Answer
from target_site.explanation.saliency import Saliency
from target_site.model import Model

_STRENGTH_FOR_A_NORMAL_CASE = 0.5


@dataclass(frozen=True)
class HeatMaps:
    """One case's, the most telling image first."""

    answer: Answer
    class_name: str
    """The class whose signs are coloured."""
    greys: list[NDArray[np.uint8]]
    heat: Floats
    axial: bool

    @property
    def caption(self) -> str:
        answer = self.answer
        finding = f"Predicted {answer.prediction}" if answer.prediction else "Review, no finding"
        probability = answer.probabilities[self.class_name]
        return f"{finding}. Colour: what spoke for {self.class_name} (p={probability:.2f})"

    def panel(self, position: int, size: int) -> Image.Image:
        stated = self.answer.case.details.oriented
        grey, heat = self.greys[position], self.heat[position]
        return side_by_side(grey, heat, size=size, axial=self.axial, sides_known=stated)

    def picture(self, calibration: str, size: int = 512) -> Image.Image:
        names = self.answer.telling_names or [""] * len(self.greys)
        panels = [(self.panel(position, size), name) for position, name in enumerate(names)]
        return stacked(panels, [self.caption, calibration])


def heat_maps(
    model: Model, answers: Sequence[Answer], class_name: str | None = None
) -> Iterator[HeatMaps | Failure]:
    """One result for each answer, in order. Only a few cases' pixels are held at a time."""
    saliency, preprocessing = Saliency(model), model.manifest.preprocessing

    def explained(answer: Answer, pixels: Pixels) -> HeatMaps | Failure:
        name, strength = (class_name, 1.0) if class_name else _most_of_interest(model, answer)
        try:
            greys = [
                original(answer.case, pixels.slices[at], preprocessing).grey
                for at in answer.telling
            ]
        except Refusal as refusal:
            return Failure(str(refusal))
        images = pixels.images[list(answer.telling)]
        heat = strength * saliency.heat(images, model.manifest.classes.index(name))
        return HeatMaps(answer, name, greys, heat, axial=preprocessing.modality == "ct")

    loaded = load_cases((it.case for it in answers if it.status != "failed"), preprocessing)
    with progress("Drawing heat maps", len(answers)) as advance:
        for answer in answers:
            pixels = Failure(answer.reason) if answer.status == "failed" else next(loaded)
            yield pixels if isinstance(pixels, Failure) else explained(answer, pixels)
            advance(1)


def _most_of_interest(model: Model, answer: Answer) -> tuple[str, float]:
    """Nothing has no place in an image, so a normal case shows, faintly, the runner-up's signs."""
    normal = model.manifest.network.normal_class
    if normal is None or answer.chosen != model.manifest.classes[normal]:
        return answer.chosen, 1
    others = [name for name in answer.probabilities if name != answer.chosen]
    return max(others, key=answer.probabilities.__getitem__), _STRENGTH_FOR_A_NORMAL_CASE
