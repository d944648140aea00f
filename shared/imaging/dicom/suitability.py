"""Whether a header describes an axial chest CT or a frontal chest X-ray, and if not, why not.

Coded fields decide. Free text can rescue a series or cast doubt on it, but excludes none that has
an orientation.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from pydicom import uid

from shared.imaging.sources import UNORIENTED
from shared.schema import Modality

CHEST = re.compile(r"CHEST|TH?[OÓ]RA[XCK]|LUNG|PULM|POUMON|POLMON|BRONCH|KLATKA|胸|ГРУД|흉부")
_INCLUDES_CHEST = re.compile(r"BODY|TORSO|TRUNK|HEART|MEDIASTIN|AORTA|^RIBS?$|^CAP$")
_UNSTATED = {"", "ALL", "NA", "N/A", "NONE", "OTHER", "UNKNOWN", "UNDEFINED", "UNSPECIFIED"}
_LOCALIZER = re.compile(r"LOCALI[SZ]ER|SCOUT|TOPOGRAM|SURVIEW|SCANOGRAM")
_SCREEN = re.compile(r"SCREEN ?SAVE|DOSE_?(INFO|REPORT)|\bPROT\b")
_PROJECTION = re.compile(r"\b(MIP|MINIP|MIN IP|VRT|3D|PERFUSION|CPR|CURVED)\b")
_FRONTAL = re.compile(r"\b(PA|AP|FRONTAL|POSTERO-?ANTERIOR|ANTERO-?POSTERIOR)\b")
_SIDEWAYS = re.compile(r"\b(LL|RL|LAT|LATERAL|[LR]L[DO]|[LR][AP]O|OBLIQUE|DECUBITUS)\b")
_MODALITIES: dict[str, Modality] = {"CT": "ct", "CR": "xray", "DX": "xray", "DR": "xray"}
_CAPTURED = {"", "OT", "SC", "RG"}
_CLASSES: dict[str, Modality] = {
    uid.CTImageStorage: "ct",
    uid.EnhancedCTImageStorage: "ct",
    uid.LegacyConvertedEnhancedCTImageStorage: "ct",
    uid.ComputedRadiographyImageStorage: "xray",
    uid.DigitalXRayImageStorageForPresentation: "xray",
    uid.DigitalXRayImageStorageForProcessing: "xray",
}
_OTHER_OBJECTS = {
    "SR": "a structured report",
    "SEG": "a segmentation",
    "PR": "a presentation state",
    "KO": "a key object note",
    "DOC": "a document",
    "RTDOSE": "a radiotherapy dose map",
    "RTPLAN": "a radiotherapy plan",
    "RTSTRUCT": "a radiotherapy structure set",
}


class Traits(NamedTuple):
    """Header fields, in capitals."""

    sop_class: str
    modality: str
    image_type: str
    manufacturer: str
    body_part: str
    description: str
    study_description: str
    view: str
    row_direction: str
    colour: bool
    rescaled: bool
    axial: bool | None


class Verdict(NamedTuple):
    modality: Modality | None = None
    unusable: str = ""
    unsuited: str = ""
    other_part: str = ""
    concern: str = ""


@lru_cache(maxsize=256)
def judge(traits: Traits) -> Verdict:
    if traits.manufacturer == "CP3NET":
        return Verdict(unusable="a result written by cp3net")
    if traits.sop_class == uid.MediaStorageDirectoryStorage:
        return Verdict(unusable="a DICOMDIR, which only lists other files")
    if traits.modality in _OTHER_OBJECTS:
        return Verdict(unusable=f"{_OTHER_OBJECTS[traits.modality]}, not a scan")
    kind = uid.UID(traits.sop_class).name
    if kind != traits.sop_class and "Image" not in kind:
        return Verdict(unusable=f"not a scan, but {kind.removesuffix(' Storage')}")
    modality = _modality(traits)
    if modality is None:
        if traits.modality in _CAPTURED:
            return Verdict(unusable="a captured picture that is not marked as a CT or an X-ray")
        return Verdict(unusable=f"modality {traits.modality}, not CT or X-ray")
    if _LOCALIZER.search(traits.image_type):
        return Verdict(modality, "a localizer")
    verdict = _judge_ct(traits) if modality == "ct" else _judge_xray(traits)
    return verdict._replace(other_part="" if _holds_chest(traits, modality) else traits.body_part)


def frontal_view(view: str) -> str:
    """PA, AP or nothing."""
    match = None if _SIDEWAYS.search(view) else _FRONTAL.search(view)
    return {"P": "PA", "A": "AP"}.get(match[0][0], "") if match else ""


def _modality(traits: Traits) -> Modality | None:
    if traits.modality not in _CAPTURED:
        return _MODALITIES.get(traits.modality)
    if traits.sop_class in _CLASSES:
        return _CLASSES[traits.sop_class]
    if traits.rescaled and traits.axial is not None:
        return "ct"
    radiograph = traits.modality == "RG" or traits.view or CHEST.search(traits.body_part)
    return "xray" if radiograph and not traits.colour else None


def _judge_ct(traits: Traits) -> Verdict:
    captured = "SECONDARY" in traits.image_type or traits.sop_class.startswith(
        uid.SecondaryCaptureImageStorage
    )
    placed = traits.axial is not None
    if _SCREEN.search(traits.image_type) or traits.colour or (captured and not placed):
        return Verdict("ct", "a dose screen or other screen capture")
    if not traits.axial and _LOCALIZER.search(traits.description):
        return Verdict("ct", "a localizer")
    if traits.axial is False:
        return Verdict("ct", "a coronal, sagittal or oblique reformat, not axial")
    if match := _PROJECTION.search(traits.image_type):
        return Verdict("ct", unsuited=f"a computed view ({match[0]}), not plain slices")
    return Verdict("ct", concern="" if placed else UNORIENTED)


def _judge_xray(traits: Traits) -> Verdict:
    if _SCREEN.search(traits.image_type):
        return Verdict("xray", "a dose screen or other screen capture")
    if _SIDEWAYS.search(traits.view):
        return Verdict("xray", unsuited=f"not a frontal view ({traits.view})")
    if not frontal_view(traits.view):
        if traits.row_direction in ("A", "P"):
            return Verdict("xray", unsuited="not a frontal view (lateral, by its orientation)")
        if _SIDEWAYS.search(traits.description) and not _FRONTAL.search(traits.description):
            return Verdict("xray", concern="its description suggests a view that is not frontal")
    if traits.sop_class == uid.DigitalXRayImageStorageForProcessing:
        return Verdict("xray", concern="it is raw detector data, not processed for viewing")
    return Verdict("xray")


def _holds_chest(traits: Traits, modality: Modality) -> bool:
    part = traits.body_part
    if "SPINE" in part:
        # "Thoracic spine" names the thorax, but the picture is framed and exposed for bone.
        return "CHEST" in part
    if modality == "ct" and "ABD" in part:
        # A scan of chest and abdomen is often coded as the abdomen alone.
        part = f"{part} {traits.description} {traits.study_description}"
    return bool(part in _UNSTATED or CHEST.search(part) or _INCLUDES_CHEST.search(traits.body_part))
