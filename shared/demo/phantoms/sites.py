"""A site's worth of phantoms: who they are, their files and their label sheet."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pydicom.valuerep import DSfloat

from shared.demo.phantoms.anatomy import FEWEST_SLICES, Chest, Mask
from shared.demo.phantoms.scanners import SCANNERS, ScannerName
from shared.errors import WrongUsage
from shared.pacs.uids import derived_uid
from shared.sheets.writing import write_sheet

_SCAN_LENGTH_MM = 300
_WINDOW_CENTRE, _WINDOW_WIDTH = -600, 1500
_INTERCEPT = -1024


@dataclass(frozen=True)
class Phantom:
    """One study. Its pixels are drawn on demand, and are the same each time."""

    scanner: ScannerName
    seed: int
    number: int
    label: str
    slices: int
    size: int

    @property
    def uid(self) -> str:
        """The StudyInstanceUID, which is also the case's id."""
        return derived_uid(repr(self))

    @property
    def patient_id(self) -> str:
        return f"{self.scanner.upper()}{self.seed}-{self.number:05}"

    @property
    def accession(self) -> str:
        return f"0{ord(self.scanner) - ord('a')}{self.seed % 10**6:02}{self.number:05}"

    def masks(self) -> tuple[Mask, Mask]:
        """Lungs and lesions, each (slices, size, size). Slice 0 is the top, InstanceNumber 1."""
        sections = list(map(self._chest().section, range(self.slices)))
        return np.stack([s.lungs for s in sections]), np.stack([s.lesions for s in sections])

    def datasets(self) -> Iterator[Dataset]:
        """Each slice as a CT image, from the top down."""
        chest, noise = self._chest(), self._random("noise")
        scanner, header = SCANNERS[self.scanner], self._header()
        corner = _decimal(-scanner.field_of_view_mm / 2 * (1 - 1 / self.size))
        for index in range(self.slices):
            image = Dataset(dict(header.items()))
            image.SOPInstanceUID = derived_uid(self.uid, str(index))
            image.InstanceNumber = index + 1
            image.SliceLocation = _decimal(-index * header.SliceThickness)
            image.ImagePositionPatient = [corner, corner, image.SliceLocation]
            units = scanner.acquire(chest.section(index).tissue, noise)
            image.add_new("PixelData", "OW", (units - _INTERCEPT).astype("<u2").tobytes())
            image.file_meta = FileMetaDataset()
            image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            yield image

    def telling_slice(self) -> NDArray[np.uint8]:
        """In a lung window: the slice where the lesions are, or would be, largest."""
        span = self._chest(diseased=True).lesion_slices
        tissue = self._chest().section(span[len(span) // 2]).tissue
        units = SCANNERS[self.scanner].acquire(tissue, self._random("noise"))
        shares = (units - _WINDOW_CENTRE) / _WINDOW_WIDTH + 0.5
        grey: NDArray[np.uint8] = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        return grey

    def _random(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, *(self.scanner + purpose).encode()])

    def _chest(self, *, diseased: bool = False) -> Chest:
        return Chest(
            self._random("anatomy"),
            diseased=diseased or self.label == "covid",
            slices=self.slices,
            size=self.size,
            field_mm=SCANNERS[self.scanner].field_of_view_mm,
        )

    def _header(self) -> Dataset:
        scanner, person = SCANNERS[self.scanner], self._random("person")
        day = date(2021, 1, 1) + timedelta(days=int(person.integers(365)))
        tags: dict[Any, Any] = {
            "SOPClassUID": CTImageStorage,
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "PatientName": f"Phantom^{self.patient_id}",
            "PatientID": self.patient_id,
            "PatientBirthDate": "",
            "PatientSex": str(person.choice(["F", "M"])),
            "PatientAge": f"{person.integers(20, 90):03}Y",
            "StudyInstanceUID": self.uid,
            "StudyID": "1",
            "StudyDate": f"{day:%Y%m%d}",
            "StudyTime": f"{person.integers(7, 20):02}0000",
            "StudyDescription": "Synthetic chest CT",
            "AccessionNumber": self.accession,
            "ReferringPhysicianName": "",
            "Modality": "CT",
            "SeriesInstanceUID": derived_uid(self.uid, "series"),
            "SeriesNumber": 2,
            "SeriesDescription": f"Chest axial {scanner.kernel.lower()}",
            "BodyPartExamined": "CHEST",
            "PatientPosition": "HFS",
            "FrameOfReferenceUID": derived_uid(self.uid, "frame of reference"),
            "PositionReferenceIndicator": "",
            "Manufacturer": "Synthetic",
            "ManufacturerModelName": scanner.model,
            "ConvolutionKernel": scanner.kernel,
            "KVP": scanner.kilovolts,
            "AcquisitionNumber": 1,
            "SliceThickness": _decimal(_SCAN_LENGTH_MM / self.slices),
            "PixelSpacing": [_decimal(scanner.field_of_view_mm / self.size)] * 2,
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "Rows": self.size,
            "Columns": self.size,
            "BitsAllocated": 16,
            "BitsStored": 12,
            "HighBit": 11,
            "PixelRepresentation": 0,
            "RescaleIntercept": _INTERCEPT,
            "RescaleSlope": 1,
            "WindowCenter": _WINDOW_CENTRE,
            "WindowWidth": _WINDOW_WIDTH,
        }
        header = Dataset()
        header.update(tags)
        return header


def _decimal(value: float) -> DSfloat:
    return DSfloat(round(value, 4))


def plan_site(
    *,
    scanner: ScannerName,
    studies: int,
    seed: int,
    covid_share: float = 0.5,
    slices: int | None = None,
    size: int | None = None,
) -> list[Phantom]:
    """The phantoms that `write_site` writes for the same arguments."""
    if slices is not None and slices < FEWEST_SLICES:
        raise WrongUsage(f"A phantom needs at least {FEWEST_SLICES} slices.")
    rng = np.random.default_rng([seed, ord(scanner)])
    diseased = rng.permutation(studies) < round(covid_share * studies)
    counts = rng.integers(*SCANNERS[scanner].slices, size=studies, endpoint=True)
    size = size or SCANNERS[scanner].size
    return [
        Phantom(scanner, seed, number, "covid" if ill else "normal", slices or int(count), size)
        for number, (ill, count) in enumerate(zip(diseased, counts, strict=True), 1)
    ]


def write_site(
    folder: Path,
    *,
    scanner: ScannerName,
    studies: int,
    seed: int,
    covid_share: float = 0.5,
    slices: int | None = None,
    size: int | None = None,
    labels: Path | None = None,
) -> list[Phantom]:
    """Write a folder of DICOM files a study, and the sheet `labels`, else `folder/labels.csv`."""
    phantoms = plan_site(
        scanner=scanner,
        studies=studies,
        seed=seed,
        covid_share=covid_share,
        slices=slices,
        size=size,
    )
    for phantom in phantoms:
        study = folder / phantom.accession
        study.mkdir(parents=True, exist_ok=True)
        for image in phantom.datasets():
            image.save_as(study / f"{image.InstanceNumber:04}.dcm", enforce_file_format=True)
    write_sheet(
        labels or folder / "labels.csv",
        ["study", "accession", "patient", "label"],
        [(each.uid, each.accession, each.patient_id, each.label) for each in phantoms],
    )
    return phantoms


def write_slices(
    folder: Path,
    *,
    scanner: ScannerName = "a",
    images: int,
    seed: int,
    covid_share: float = 0.5,
    size: int = 96,
    labels: Path | None = None,
) -> dict[str, str]:
    """Write one PNG slice a patient and a label sheet. Return each case's label."""
    phantoms = plan_site(
        scanner=scanner, studies=images, seed=seed, covid_share=covid_share, size=size
    )
    files = {f"images/{phantom.patient_id}.png": phantom for phantom in phantoms}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for name, phantom in files.items():
        Image.fromarray(phantom.telling_slice()).save(folder / name, compress_level=1)
    write_sheet(
        labels or folder / "labels.csv",
        ["file", "label", "patient"],
        [(name, phantom.label, phantom.patient_id) for name, phantom in files.items()],
    )
    return {name: phantom.label for name, phantom in files.items()}
