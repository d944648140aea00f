"""What the signer claims of the model's privacy: measured leakage, or a formal guarantee."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shared.bundle.quantities import Positive, Share
from shared.schema import Record

CLEAR_LEAK_AUC = 0.6
"""An attack whose AUC has its whole interval above this has found a clear leak."""

Release = Literal["class counts", "centre", "radius", "scale", "weights"]


class Rate(Record):
    """With its 95% interval over patients."""

    value: Share
    low: Share
    high: Share


class Attack(Record):
    """How well one attack told training patients from held-out ones."""

    name: Literal["loss", "reference models"]
    auc: Rate
    false_positive_rate: Share
    true_positive_rate: Rate

    def describe(self) -> str:
        auc, found = self.auc, self.true_positive_rate
        return (
            f"Attack by {self.name}: AUC {auc.value:.2f} ({auc.low:.2f} to {auc.high:.2f}), "
            f"finding {found.value:.0%} ({found.low:.0%} to {found.high:.0%}) of training "
            f"patients at {self.false_positive_rate:.0%} false positives."
        )


class Leakage(Record):
    """The membership-inference test. With too few patients to tell, it holds no attack."""

    too_few_patients: bool = False
    members: Annotated[int, Field(ge=10)] | None = None
    held_out: Annotated[int, Field(ge=10)] | None = None
    attacks: Annotated[tuple[Attack, ...], Field(max_length=2)] = ()
    overridden: bool = False
    """The signer exported the model in spite of a clear leak."""

    @model_validator(mode="after")
    def _is_measured_or_says_why_not(self) -> Self:
        if self.too_few_patients == bool(self.attacks and self.members and self.held_out):
            raise ValueError("leakage has either figures or too few patients")
        return self

    @property
    def is_clear(self) -> bool:
        return any(attack.auc.low > CLEAR_LEAK_AUC for attack in self.attacks)

    def describe(self) -> str:
        if self.too_few_patients:
            return (
                "Membership test: too few patients to tell. "
                "A model of so few patients may well reveal who they were."
            )
        verdict = "A CLEAR LEAK" if self.is_clear else "no clear leak"
        if self.overridden:
            verdict += ", which the signer overrode"
        first = (
            f"Membership test on {self.members:,} training and {self.held_out:,} held-out "
            f"patients: {verdict}. An AUC of 0.5 is chance; intervals are 95%."
        )
        return " ".join([first, *(attack.describe() for attack in self.attacks)])


class Mechanism(Record):
    """Noisy sums over a Poisson sample of patients: an accountant's inputs."""

    releases: Release
    noise_multiplier: Positive
    sample_rate: Annotated[float, Field(gt=0, le=1)]
    steps: Annotated[int, Field(ge=1)]


class Guarantee(Record):
    """(ε, δ)-differential privacy, for adding or removing all of one patient's scans."""

    epsilon: Positive
    delta: Annotated[float, Field(gt=0, lt=1)]
    unit: Literal["patient"] = "patient"
    accountant: Literal["rdp"] = "rdp"
    mechanisms: Annotated[tuple[Mechanism, ...], Field(min_length=1, max_length=256)]
    """All that the model depends on, those of the runs that it started from included."""

    def describe(self) -> str:
        return (
            f"Differentially private for each patient, with ε = {self.epsilon:g} and "
            f"δ = {self.delta:g}. That covers every tensor and figure. Class names, modality "
            "and the signer's statements are taken as public."
        )


class Privacy(Record):
    leakage: Leakage | None = None
    guarantee: Guarantee | None = None

    @model_validator(mode="after")
    def _pays_for_what_it_states(self) -> Self:
        if self.leakage and self.guarantee:
            raise ValueError(
                "attack figures are not covered by a guarantee, and stay at the source"
            )
        return self
