"""Time and memory of `scan` on 10,000 and 100,000 DICOM files: `python -m benchmarks.indexing`.

Each file has a real scanner's header and 64 × 64 pixels; a study has 100. Memory is the sum of
the peaks of the command and its decoding processes, read from /proc, so this needs Linux.
"""

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pydicom

from shared.imaging.isolation import worker_count

HERE = Path(__file__).parent
SLICES = 100
STUDY_MARK = "77777777"


def templates(data: Path) -> list[bytes]:
    """One study's files. Other studies differ only in the digits that replace the mark."""
    real = sorted(data.glob("formats/tcia-lung*/*/*/2.*/*.dcm"))
    files = []
    for at in range(SLICES):
        dataset = pydicom.dcmread(real[at * len(real) // SLICES])
        dataset.set_pixel_data(dataset.pixel_array[::8, ::8].copy(), "MONOCHROME2", 12)
        dataset.PatientID = STUDY_MARK
        dataset.StudyInstanceUID = f"2.25.{STUDY_MARK}"
        dataset.SeriesInstanceUID = f"2.25.{STUDY_MARK}.1"
        dataset.SOPInstanceUID = f"2.25.{STUDY_MARK}.1.{at}"
        dataset.InstanceNumber, dataset.SliceThickness = at + 1, 2.5
        dataset.ImagePositionPatient = [0, 0, -2.5 * at]
        dataset.save_as(file := io.BytesIO())
        files.append(file.getvalue())
    return files


def write_studies(folder: Path, files: list[bytes], studies: range) -> None:
    for study in studies:
        (folder / str(study)).mkdir(parents=True)
        for at, content in enumerate(files):
            numbered = content.replace(STUDY_MARK.encode(), b"1%07d" % study)
            (folder / str(study) / f"{at}.dcm").write_bytes(numbered)


def family(pid: int) -> list[int]:
    members = [pid]
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == pid:
                members.append(int(status.parent.name))
    return members


def scan(work: Path, files: int) -> dict[str, float]:
    command = [Path(sys.executable).with_name("source-site"), "scan", "--data", work / "data"]
    settings = os.environ | {"SOURCE_SITE_HOME": str(work / "home")}
    peaks, start = {}, time.perf_counter()
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            for pid in family(process.pid):
                with suppress(OSError, TypeError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    peaks[pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
            time.sleep(0.1)
        if f"{files:,} used" not in (output := process.stdout.read()):
            raise SystemExit(f"Not every file was used:\n{output}")
    return {"seconds": time.perf_counter() - start, "megabytes": sum(peaks.values()) * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--files", type=int, default=100_000)
    options = parser.parse_args()
    work, study = HERE / "work/indexing", templates(options.data)
    shutil.rmtree(work, ignore_errors=True)
    results, written = [], 0
    print("| Files | First run, s | Second run, s | Memory, MB |\n|---|---|---|---|")
    for studies in (options.files // SLICES // 10, options.files // SLICES):
        write_studies(work / "data", study, range(written, studies))
        shutil.rmtree(work / "home", ignore_errors=True)
        written, files = studies, studies * SLICES
        first, second = scan(work, files), scan(work, files)
        results.append({"files": files, "first": first, "second": second})
        memory = max(first["megabytes"], second["megabytes"])
        row = f"| {files:,} | {first['seconds']:.1f} | {second['seconds']:.1f} | {memory:.0f} |"
        print(row, flush=True)
    shutil.rmtree(work)
    (HERE / "results").mkdir(exist_ok=True)
    report = {"cores": worker_count(), "results": results}
    (HERE / "results/indexing.json").write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
