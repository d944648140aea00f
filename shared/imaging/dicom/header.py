"""From a DICOM header to one record for each of its frames."""

import re
from datetime import date
from pathlib import Path

from pydicom import uid
from pydicom.datadict import keyword_dict
from pydicom.dataset import Dataset

from shared.imaging.dicom.file import (
    Opened,
    ends_within_fragments,
    item,
    number,
    numbers,
    open_header,
    text,
)
from shared.imaging.dicom.geometry import place_slice, turn_radiograph
from shared.imaging.dicom.records import Frame, Series
from shared.imaging.dicom.suitability import CHEST, Traits, frontal_view, judge
from shared.imaging.limits import Unreadable, check_size
from shared.imaging.sources import Layout, Plane, Turn

_KEYWORDS = """
    AccessionNumber AcquisitionNumber AnatomicRegionSequence BitsAllocated BitsStored
    BodyPartExamined Columns ConvolutionKernel HighBit ImageOrientationPatient ImagePositionPatient
    ImageType InstanceNumber LossyImageCompression Manufacturer ManufacturerModelName Modality
    ModalityLUTSequence NumberOfFrames PatientAge PatientBirthDate PatientID PatientOrientation
    PatientSex PerFrameFunctionalGroupsSequence PhotometricInterpretation PixelPaddingRangeLimit
    PixelPaddingValue PixelRepresentation RescaleIntercept RescaleSlope Rows SOPClassUID
    SOPInstanceUID SamplesPerPixel SeriesDescription SeriesInstanceUID SeriesNumber
    SharedFunctionalGroupsSequence SliceLocation SliceThickness SpecificCharacterSet StationName
    StudyDate StudyDescription StudyInstanceUID TemporalPositionIdentifier ViewCodeSequence
    ViewPosition
"""
_TAGS = frozenset(keyword_dict[keyword] for keyword in _KEYWORDS.split())
_RAW = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
_UNDEFINED_LENGTH = 0xFFFFFFFF
_CUT_SHORT = "the file is cut short; export it again"


class _View:
    """One frame's attributes, which an enhanced file keeps in functional groups."""

    def __init__(self, dataset: Dataset, *groups: Dataset | None) -> None:
        self.dataset = dataset
        self._groups = [group for group in groups if group is not None]

    def within(self, macro: str) -> Dataset:
        found = (item(group, macro) for group in self._groups)
        return next((each for each in found if each is not None), self.dataset)


def read_frames(path: Path) -> list[Frame]:
    opened = open_header(path, _TAGS)
    dataset, size = opened.dataset, path.stat().st_size
    rows, columns = _whole(dataset, "Rows"), _whole(dataset, "Columns")
    count = _whole(dataset, "NumberOfFrames") or 1
    depth = _whole(dataset, "BitsAllocated") // 8 * (_whole(dataset, "SamplesPerPixel") or 1)
    grey = text(dataset, "PhotometricInterpretation").startswith("MONO")
    raw = opened.syntax in _RAW and grey
    problem = ""
    try:
        if opened.pixels is None:
            raise Unreadable("it has no pixel data, so it may be cut short; export it again")
        check_size(rows, columns, count, depth)
        start, length = opened.pixels
        if raw and min(length, size - start) < rows * columns * count * depth:
            raise Unreadable(_CUT_SHORT)
        if length == _UNDEFINED_LENGTH and ends_within_fragments(path, start):
            raise Unreadable(_CUT_SHORT)
    except Unreadable as error:
        problem, count = str(error), 1

    shared = item(dataset, "SharedFunctionalGroupsSequence")
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    bits = _whole(dataset, "BitsStored")
    direct = raw and depth == 2 and _whole(dataset, "HighBit") == bits - 1 < 16
    frames = []
    for at in range(count):
        layout = None
        if direct and opened.pixels and "ModalityLUTSequence" not in dataset:
            offset = opened.pixels[0] + at * rows * columns * depth
            signed = bool(_whole(dataset, "PixelRepresentation"))
            layout = Layout(size, offset, rows, columns, bits, signed)
        view = _View(dataset, own[at] if at < len(own) else None, shared)
        frames.append(_frame(opened, view, at if count > 1 else None, layout, problem))
    if not any(text(each, keyword) for each, keyword in _identities(opened)):
        raise Unreadable("it starts like DICOM, but its header is damaged; export it again")
    return frames[:1] if all(frame.series.unusable for frame in frames) else frames


def _identities(opened: Opened) -> list[tuple[Dataset, str]]:
    return [
        (opened.dataset, "SOPClassUID"),
        (opened.meta, "MediaStorageSOPClassUID"),
        (opened.dataset, "Modality"),
        (opened.dataset, "Rows"),
    ]


def _frame(
    opened: Opened, view: _View, at: int | None, layout: Layout | None, problem: str
) -> Frame:
    dataset = opened.dataset
    place = view.within("PlanePositionSequence")
    axial, turn, position = place_slice(
        numbers(view.within("PlaneOrientationSequence"), "ImageOrientationPatient"),
        numbers(place, "ImagePositionPatient"),
    )
    if position is None:
        position = number(dataset, "SliceLocation")
    if at is not None and place is dataset:
        position = None
    scale = view.within("PixelValueTransformationSequence")
    intercept = number(scale, "RescaleIntercept") or 0.0
    series = _series(opened, view, axial, rescaled=intercept <= -1000)
    if series.modality == "xray":
        stated = turn_radiograph(text(dataset, "PatientOrientation"))
        series, turn = series._replace(oriented=stated is not None), stated or Turn()
    content = view.within("FrameContentSequence")
    keywords = ("AcquisitionNumber", "TemporalPositionIdentifier")
    if content is not dataset:
        keywords = ("StackID", "TemporalPositionIndex")
    instance = text(dataset, "InstanceNumber")
    name = f"image {instance or '?'}" + ("" if at is None else f" frame {at + 1}")
    slope = number(scale, "RescaleSlope") or 1.0
    return Frame(
        series,
        instance_uid=text(dataset, "SOPInstanceUID"),
        number=number(dataset, "InstanceNumber") or 0,
        acquisition=" ".join(text(content, keyword) for keyword in keywords),
        syntax=opened.syntax,
        bits=_whole(dataset, "BitsStored"),
        lossy=text(dataset, "LossyImageCompression") == "01",
        problem=problem,
        plane=Plane(0, at or 0, name, position, turn, slope, intercept, _padding(dataset), layout),
    )


def _series(opened: Opened, view: _View, axial: bool | None, *, rescaled: bool) -> Series:
    dataset = opened.dataset
    description = text(dataset, "SeriesDescription")
    image_type = text(view.within("CTImageFrameTypeSequence"), "FrameType")
    traits = Traits(
        sop_class=text(dataset, "SOPClassUID") or text(opened.meta, "MediaStorageSOPClassUID"),
        modality=text(dataset, "Modality").upper(),
        image_type=(image_type or text(dataset, "ImageType")).upper(),
        manufacturer=text(dataset, "Manufacturer").upper(),
        body_part=text(dataset, "BodyPartExamined").upper()
        or _meaning(view.within("FrameAnatomySequence"), "AnatomicRegionSequence"),
        description=description.upper().replace("_", " "),
        study_description=text(dataset, "StudyDescription").upper(),
        view=text(dataset, "ViewPosition").upper() or _meaning(dataset, "ViewCodeSequence"),
        row_direction=text(dataset, "PatientOrientation")[:1].upper(),
        colour=text(dataset, "PhotometricInterpretation")[:4] not in ("MONO", ""),
        rescaled=rescaled,
        axial=axial,
    )
    verdict = judge(traits)
    makers = (
        text(dataset, each) for each in ("Manufacturer", "ManufacturerModelName", "StationName")
    )
    day = _date(text(dataset, "StudyDate"))
    return Series(
        study_uid=text(dataset, "StudyInstanceUID"),
        uid=text(dataset, "SeriesInstanceUID"),
        number=text(dataset, "SeriesNumber"),
        description=description,
        patient_id=text(dataset, "PatientID"),
        accession=text(dataset, "AccessionNumber"),
        date=day.isoformat() if day else "",
        sex=text(dataset, "PatientSex").upper(),
        age=_age(dataset, day),
        scanner=" / ".join(filter(None, makers)),
        rows=_whole(dataset, "Rows"),
        columns=_whole(dataset, "Columns"),
        thickness=number(view.within("PixelMeasuresSequence"), "SliceThickness"),
        kernel=text(view.within("CTReconstructionSequence"), "ConvolutionKernel").upper(),
        view=frontal_view(traits.view),
        chest=bool(CHEST.search(f"{traits.body_part} {traits.description}")),
        derived=traits.image_type.startswith("DERIVED"),
        oriented=axial is not None,
        **verdict._asdict(),
    )


def _whole(dataset: Dataset, keyword: str) -> int:
    return int(number(dataset, keyword) or 0)


def _meaning(dataset: Dataset, sequence: str) -> str:
    code = item(dataset, sequence)
    return "" if code is None else text(code, "CodeMeaning").upper()


def _padding(dataset: Dataset) -> tuple[int, int] | None:
    ends = numbers(dataset, "PixelPaddingValue")
    if not ends:
        return None
    ends += numbers(dataset, "PixelPaddingRangeLimit")
    if _whole(dataset, "PixelRepresentation"):
        # Writers often give a signed value an unsigned type.
        ends = [end - 65536 if end > 32767 else end for end in ends]
    return int(min(ends)), int(max(ends))


def _date(value: str) -> date | None:
    try:
        return date.fromisoformat(value.replace(".", ""))
    except ValueError:
        return None


def _age(dataset: Dataset, day: date | None) -> float | None:
    if match := re.fullmatch(r"(\d{1,3})([DWMY]?)", text(dataset, "PatientAge").upper()):
        return round(int(match[1]) * _YEARS[match[2]], 2)
    born = _date(text(dataset, "PatientBirthDate"))
    return round((day - born).days / 365.25, 2) if day and born and born <= day else None
