"""Small scans whose right results are known by construction."""

import nibabel
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from shared.bundle.manifest import Preprocessing
from shared.imaging.discovery import find_cases
from shared.imaging.loading import load_cases
from shared.imaging.options import ReadOptions

SIZE = 64
STUDY = "1.2.3"


def chest(slices=20, lungs=(3, 17)):
    """Hounsfield units, head first. Lung fills `range(*lungs)`, and the spine is off centre."""
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    volume = np.full((slices, SIZE, SIZE), -1000, np.int16)
    volume[:, (x / 0.9) ** 2 + (y / 0.8) ** 2 < 1] = 40
    volume[:, (x - 0.1) ** 2 + (y - 0.6) ** 2 < 0.01] = 600
    for at in range(max(lungs[0], 0), min(lungs[1], slices)):
        volume[at, ((abs(x) - 0.42) / 0.3) ** 2 + (y / 0.45) ** 2 < 1] = -850
    return volume


def windowed(units):
    """The default lung window, -1350 to 150 HU."""
    return np.floor(np.clip((np.maximum(units, -1024) + 1350.0) * 255 / 1500, 0, 255) + 0.5)


def ramp():
    """Twelve bits, brightest at the bottom right, and unlike its mirror images."""
    return np.add.outer(np.arange(SIZE) * 50, np.arange(SIZE) * 15).astype(np.uint16)


def instance(stored, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(np.ascontiguousarray(stored), "MONOCHROME2", 8 * stored.itemsize)
    defaults = {"StudyInstanceUID": STUDY, "SeriesInstanceUID": f"{STUDY}.1", "PatientID": "007"}
    dataset.update({key: value for key, value in (defaults | tags).items() if value is not None})
    return dataset


def ct_series(volume=None, step=5, series=2, top=0, first=1, **tags):
    volume = chest() if volume is None else volume
    return [
        instance(
            (units + 1024).astype(np.int16),
            **{
                "SOPClassUID": uid.CTImageStorage,
                "Modality": "CT",
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "SeriesInstanceUID": f"{tags.get('StudyInstanceUID') or STUDY}.{series}",
                "SeriesNumber": series,
                "InstanceNumber": first + at,
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "ImagePositionPatient": [0, 0, top - at * step],
                "SliceThickness": step,
                "RescaleSlope": 1,
                "RescaleIntercept": -1024,
            }
            | tags,
        )
        for at, units in enumerate(volume)
    ]


def radiograph(stored=None, **tags):
    defaults = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
    return instance(ramp() if stored is None else stored, **defaults | tags)


def save(folder, datasets, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{prefix}{at:03}.dcm" for at in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def save_nifti(path, volume, step=5):
    """In RAS order, which reverses every one of DICOM's axes."""
    ras = volume[::-1, ::-1, ::-1].transpose(2, 1, 0)
    nibabel.save(nibabel.Nifti1Image(ras, np.diag([1, 1, step, 1])), path)
    return path


def inventory(data, **options):
    return find_cases(data, ReadOptions(**options))


def load_all(data, size=SIZE, **options):
    results = {}
    for case in inventory(data, **options).cases:
        preprocessing = Preprocessing(modality=case.modality or "xray", size=size)
        (results[case.id],) = load_cases([case], preprocessing)
    return results


def load(data, size=SIZE, **options):
    """The only case's pixels, or its failure."""
    (result,) = load_all(data, size, **options).values()
    return result


def fates(data, **options):
    return {each.file: (each.status, each.reason) for each in inventory(data, **options).entries}
