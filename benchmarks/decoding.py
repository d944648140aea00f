"""From files to network input, against MONAI on the same cores: `python -m benchmarks.decoding`.

Both sides read every header, decode every image, window it and resize it to 224 pixels, with
processes already started and files in the page cache. cp3net has no index here. MONAI is timed
both in one process and with a loader process for each core, and is credited with the faster.
"""

import argparse
import json
import shutil
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import pydicom
from monai import transforms
from monai.data import DataLoader, Dataset
from pydicom.uid import generate_uid

from shared.bundle.manifest import Preprocessing
from shared.imaging.cases import Pixels
from shared.imaging.discovery import find_cases
from shared.imaging.isolation import worker_count
from shared.imaging.loading import load_cases
from shared.imaging.options import ReadOptions

HERE = Path(__file__).parent
SIZE = 224


def write_study(folder: Path, datasets: list[pydicom.Dataset]) -> Path:
    folder.mkdir(parents=True)
    study, series = generate_uid(), generate_uid()
    for at, dataset in enumerate(datasets):
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study, series
        dataset.SOPInstanceUID = generate_uid()
        dataset.save_as(folder / f"{at}.dcm")
    return folder


def ct_studies(data: Path, folder: Path) -> list[Path]:
    slices = [pydicom.dcmread(file) for file in data.glob("formats/tcia-lung*/*/*/2.*/*.dcm")]
    return [write_study(folder / str(copy), slices) for copy in range(16)]


def radiographs(data: Path, folder: Path) -> list[Path]:
    dataset = pydicom.dcmread(data / "formats/pydicom-data/RG1_J2KI.dcm")
    dataset.decompress()
    return [write_study(folder / str(copy), [dataset]) / "0.dcm" for copy in range(64)]


def jpegs(data: Path, folder: Path) -> list[Path]:
    for copy in range(8):
        shutil.copytree(data / "full-size", folder / str(copy), copy_function=shutil.copyfile)
        (folder / str(copy)).chmod(0o700)
    return sorted(folder.glob("*/*"))


def ours(folder: Path, modality: str) -> None:
    cases = find_cases(folder, ReadOptions(modality=modality)).cases
    for result in load_cases(cases, Preprocessing(modality=modality, size=SIZE)):
        if not isinstance(result, Pixels):
            raise SystemExit(f"A case failed: {result.reason}")


def theirs(paths: list[Path], modality: str, workers: int) -> Callable[[], object]:
    reader = "PILReader" if paths[0].suffix == ".jpeg" else "PydicomReader"
    # Resizing comes before scaling, which is the cheaper order.
    steps = [
        transforms.LoadImage(reader, ensure_channel_first=True),
        transforms.Resize((SIZE, SIZE, -1) if modality == "ct" else (SIZE, SIZE)),
        transforms.ScaleIntensityRange(-1350, 150, 0, 1, clip=True)
        if modality == "ct"
        else transforms.ScaleIntensity(),
    ]
    dataset = Dataset([str(path) for path in paths], transforms.Compose(steps))
    loader = DataLoader(dataset, num_workers=workers, persistent_workers=workers > 0)
    return lambda: [batch.shape for batch in loader]


def median_seconds(runs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The contenders take turns, and the first round only warms them up."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(repeats + 1):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in seconds.items()}


def measure(write: Callable, modality: str, data: Path, folder: Path, repeats: int) -> dict:
    shutil.rmtree(folder, ignore_errors=True)
    paths = write(data, folder)
    images = sum(path.is_file() for path in folder.rglob("*"))
    runs = {
        "cp3net": lambda: ours(folder, modality),
        "monai_alone": theirs(paths, modality, 0),
        "monai_workers": theirs(paths, modality, worker_count()),
    }
    rates = {name: images / each for name, each in median_seconds(runs, repeats).items()}
    shutil.rmtree(folder)
    best = max(rates["monai_alone"], rates["monai_workers"])
    return {"images": images, "a_second": rates, "monai": best, "ratio": rates["cp3net"] / best}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="monai")
    kinds = {
        "DICOM CT, 512 × 512": (ct_studies, "ct"),
        "DICOM X-ray, 1841 × 1955": (radiographs, "xray"),
        "JPEG, about 2000 × 1600": (jpegs, "xray"),
    }
    results = {}
    print("| Files | cp3net, images/s | MONAI, images/s | Ratio |\n|---|---|---|---|")
    for name, kind in kinds.items():
        row = results[name] = measure(*kind, options.data, HERE / "work/decoding", options.repeats)
        rate = row["a_second"]["cp3net"]
        print(f"| {name} | {rate:.0f} | {row['monai']:.0f} | {row['ratio']:.1f} |", flush=True)
    (HERE / "results").mkdir(exist_ok=True)
    report = {"cores": worker_count(), "repeats": options.repeats, "results": results}
    (HERE / "results/decoding.json").write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
