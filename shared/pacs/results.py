"""A case's result as DICOM objects in the scan's own study, marked as research output."""

import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps
from pydicom import config, dcmread
from pydicom.dataset import Dataset
from pydicom.valuerep import validate_value

from shared.imaging.cases import Case
from shared.pacs.report_content import PRIVATE_SCHEME, Outcome, report_content
from shared.pacs.uids import derived_uid, is_uid
from shared.storage.files import replacing

__all__ = ["MANUFACTURER", "Outcome", "write_result"]

MANUFACTURER = "cp3net"

_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
# A PACS files by these, so they are copied as they are, even where they break the standard.
_IDENTIFIERS = ("PatientID", "PatientName", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_DATES = ("PatientBirthDate", "StudyDate", "StudyTime")
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_COPIED = (*_IDENTIFIERS, *_DATES, *_OPTIONAL, "PatientSex")
_BANNER = "Research output, not for diagnosis"


def write_result(
    case: Case, outcome: Outcome, folder: Path, heat_map: NDArray[np.uint8] | None = None
) -> list[Path]:
    """Write a Structured Report and, for an `ok` case, `heat_map` (rows, columns, RGB).

    A case with no readable DICOM header has no study to be filed in, and gives no file.
    The same scan, model and verdict always give the same UIDs.
    """
    # pydicom's warnings quote the values of tags.
    with warnings.catch_warnings(action="ignore"):
        images = _headers(case)
        if not images:
            return []
        verdict = outcome.prediction if outcome.status == "ok" else outcome.reason
        facts = (outcome.model, outcome.status, verdict, str(outcome.calibrated_here))
        key = derived_uid(*sorted(image.SOPInstanceUID for image in images), *facts)
        results = {"report": _report(images, outcome, key)}
        if heat_map is not None and outcome.status == "ok":
            results["heat-map"] = _capture(images[0], heat_map, key)
        paths = []
        for kind, result in results.items():
            _copy_patient(images[0], result)
            paths.append(folder / f"{result.StudyInstanceUID}-{kind}.dcm")
            with replacing(paths[-1]) as file:
                result.save_as(file, enforce_file_format=True)
    if len(paths) == 1:
        # An earlier run's picture would show a finding that this result does not state.
        (folder / f"{images[0].StudyInstanceUID}-heat-map.dcm").unlink(missing_ok=True)
    return paths


def _headers(case: Case) -> list[Dataset]:
    images = {}
    for path in case.files if is_uid(case.id) else ():
        try:
            image = dcmread(
                path, stop_before_pixels=True, force=True, specific_tags=[*_UIDS, *_COPIED]
            )
            whole = all(is_uid(image.get(keyword, "")) for keyword in _UIDS)
        except Exception:  # A failed case still gets its report, from the files that can be read.
            continue
        if whole and image.StudyInstanceUID == case.id:
            images[image.SOPInstanceUID] = image
    return list(images.values())


def _common(key: str, description: str, series_number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": derived_uid(key, description, "series"),
        "sop_instance_uid": derived_uid(key, description),
        "series_number": series_number,
        "instance_number": 1,
        "series_description": f"RESEARCH ONLY {MANUFACTURER} {description}",
        "manufacturer": MANUFACTURER,
        "software_versions": version("cp3net"),
        "content_qualification": "RESEARCH",
        "specific_character_set": "ISO_IR 192",
    }


def _report(images: list[Dataset], outcome: Outcome, key: str) -> Dataset:
    # highdicom needs every patient tag to be present and valid, which real scans' are not.
    evidence = []
    for image in images:
        blank = Dataset()
        for keyword in (*_UIDS, *_IDENTIFIERS, *_DATES, "PatientSex"):
            setattr(blank, keyword, image.get(keyword) if keyword in _UIDS else None)
        evidence.append(blank)
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, MANUFACTURER)
    return hd.sr.ComprehensiveSR(
        evidence=evidence,
        content=report_content(outcome, images),
        is_complete=True,
        coding_schemes=[scheme],
        **_common(key, "report", 9901),
    )


def _capture(image: Dataset, heat_map: NDArray[np.uint8], key: str) -> Dataset:
    capture = hd.sc.SCImage(
        pixel_array=_with_banner(heat_map),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        study_instance_uid=image.StudyInstanceUID,
        **_common(key, "heat map", 9902),
    )
    # The picture is a montage, so its rows and columns have no one direction in the patient.
    capture.PatientOrientation = []
    capture.BodyPartExamined = "CHEST"
    capture.ConversionType = "WSD"
    return capture


def _with_banner(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The mark is in the pixels too, since a picture may be copied out of the PACS."""
    height = max(12, picture.shape[1] // 28)
    marked = ImageOps.expand(Image.fromarray(picture).convert("RGB"), (0, 0, 0, height))
    middle = (marked.width / 2, marked.height - height / 2)
    font = ImageFont.load_default(0.7 * height)
    ImageDraw.Draw(marked).text(middle, _BANNER, "white", font, anchor="mm")
    return np.asarray(marked)


def _copy_patient(image: Dataset, result: Dataset) -> None:
    for keyword in (*_IDENTIFIERS, *_OPTIONAL):
        if value := image.get(keyword):
            # As text, so that it is encoded anew in the result's character set.
            parts = value if image[keyword].VM > 1 else [value]
            setattr(result, keyword, "\\".join(map(str, parts)))
    for keyword in _DATES:
        value = str(image.get(keyword) or "")
        try:
            validate_value(result[keyword].VR, value, config.RAISE)
        except ValueError:
            continue
        setattr(result, keyword, value)
    if image.get("PatientSex") in ("F", "M", "O"):
        result.PatientSex = image.PatientSex
