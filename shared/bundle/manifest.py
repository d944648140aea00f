"""The closed schema of `manifest.json`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shared.bundle.card import ModelCard
from shared.bundle.fit import Calibration, FitReference
from shared.bundle.local import LocalFindings
from shared.bundle.privacy import Privacy
from shared.networks.catalogue import NetworkSpec
from shared.schema import Modality, RecipeName, Record

MOST_CLASSES = 256

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
ClassName = Annotated[str, Field(min_length=1, max_length=100)]


class Preprocessing(Record):
    modality: Modality
    size: Annotated[int, Field(ge=32, le=512)] = 224
    window_centre: Annotated[int, Field(ge=-2000, le=2000)] = -600
    """The CT window, in Hounsfield units."""
    window_width: Annotated[int, Field(ge=1, le=5000)] = 1500


class Lineage(Record):
    """Where an adapted model came from. A bundle that has this is for its signer's site only."""

    parent: Sha256
    """The identity of the bundle that was adapted."""
    root_signer: Sha256
    """The fingerprint of the source's key."""
    site_only: Literal[True] = True


class Manifest(Record):
    format_version: Literal[1] = 1
    network: NetworkSpec
    classes: Annotated[tuple[ClassName, ...], Field(min_length=2, max_length=MOST_CLASSES)]
    preprocessing: Preprocessing
    recipe: RecipeName = "default"
    calibration: Calibration | None = None
    fit: FitReference | None = None
    card: ModelCard = ModelCard()
    privacy: Privacy = Privacy()
    sequence: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Rises with each bundle that this signer signs."""
    earlier_keys: Annotated[tuple[Sha256, ...], Field(max_length=64)] = ()
    """The fingerprints of the keys that this signer used before."""
    lineage: Lineage | None = None
    local: LocalFindings | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("class names repeat")
        if (self.lineage is None) != (self.local is None):
            raise ValueError("lineage and local findings come together")
        if (self.network.normal_class or 0) >= len(self.classes):
            raise ValueError("the normal class is not one of the classes")
        if self.local and len(self.local.expected_mix) not in (0, len(self.classes)):
            raise ValueError("the expected mix does not suit the classes")
        if (
            self.local
            and self.local.confidence
            and not self.local.confidence.suits(len(self.classes))
        ):
            raise ValueError("the local calibration does not suit the classes")
        return self
