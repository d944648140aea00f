"""From what the user asked for to one recipe and one modality."""

from collections.abc import Sequence
from pathlib import Path

from shared.errors import WrongUsage
from shared.imaging.cases import Case
from shared.names import BackboneName, Modality, RecipeName
from source_site.recipes import SourceRecipe, source_recipe
from source_site.runs import Run


def choose_recipe(
    recipe: RecipeName | SourceRecipe,
    backbone: BackboneName | None,
    earlier: Run | None,
    weights: Path | None,
    freeze: bool | None,
) -> SourceRecipe:
    if earlier:
        inherited = earlier.manifest.network.backbone
        if weights or backbone not in (None, inherited):
            raise WrongUsage(
                f"Run {earlier.id} brings its own {inherited}. Leave out --backbone and --weights."
            )
        backbone = inherited
    chosen = source_recipe(recipe, backbone) if isinstance(recipe, str) else recipe
    if earlier:
        if earlier.manifest.network.neck != chosen.neck:
            raise WrongUsage(
                f"Run {earlier.id} goes on only with --recipe {earlier.manifest.recipe}."
            )
        freeze = True if freeze is None else freeze
    return chosen if freeze is None else chosen.model_copy(update={"frozen": freeze})


def one_modality(cases: Sequence[Case]) -> Modality:
    stated = {case.modality for case in cases if case.modality}
    if len(stated) > 1:
        raise WrongUsage("The folder holds CT and X-ray. Choose one with --modality ct or xray.")
    if not stated:
        raise WrongUsage(
            "Plain images do not say what they are. Add --modality ct or --modality xray."
        )
    return stated.pop()
