"""The closed lists that both options and records draw on. Importing this costs nothing."""

from typing import Literal

Modality = Literal["ct", "xray"]
BackboneName = Literal["dinov2-small", "resnet50", "resnet18", "covid-caps", "tiny"]
RecipeName = Literal["default", "paper", "shot"]
