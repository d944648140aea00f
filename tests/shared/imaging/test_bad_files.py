import gzip
import io
import struct
import sys
import zlib

import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import encaps, uid

from shared.bundle.manifest import Preprocessing
from shared.errors import Refusal
from shared.imaging import isolation, limits
from shared.imaging.cases import Failure, Pixels
from shared.imaging.dicom.header import read_frames
from shared.imaging.loading import load_cases
from tests.scans import (
    STUDY,
    chest,
    ct_series,
    fates,
    inventory,
    load,
    load_all,
    radiograph,
    ramp,
    save,
    save_nifti,
)

SABOTAGED_WORKER = """
import os, time
from shared.imaging import decoding, worker
decode = decoding.decode
def sabotaged(files, *rest):
    os.write(1, b"a decoder's chatter")
    {"crash": os.abort, "hang": lambda: time.sleep(600)}.get(files[0].stem, int)()
    return decode(files, *rest)
decoding.decode = sabotaged
worker.main()
"""


@pytest.fixture
def worker_code(monkeypatch):
    isolation.stop_workers()
    yield lambda code: monkeypatch.setattr(isolation, "_COMMAND", (sys.executable, "-c", code))
    isolation.stop_workers()


def encapsulated(dataset, stream, syntax):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encaps.encapsulate([stream])
    dataset["PixelData"].VR = "OB"
    return dataset


def encoded(array, kind):
    stream = io.BytesIO()
    Image.fromarray(array).save(stream, kind, no_jp2=True)
    return stream.getvalue()


def test_a_decoder_that_crashes_or_hangs_fails_only_its_own_case(
    tmp_path, worker_code, monkeypatch
):
    worker_code(SABOTAGED_WORKER)
    monkeypatch.setattr(isolation, "_SECONDS", 2)
    for name in ("a", "crash", "d", "hang", "z"):
        Image.fromarray(ramp()).save(tmp_path / f"{name}.png")
    results = list(load_cases(inventory(tmp_path).cases, Preprocessing(modality="xray")))
    assert [type(each) for each in results] == [Pixels, Failure, Pixels, Failure, Pixels]
    assert "crashed" in results[1].reason


def test_a_decoder_that_cannot_start_is_not_blamed_on_the_files(tmp_path, worker_code):
    worker_code("raise SystemExit")
    Image.fromarray(ramp()).save(tmp_path / "a.png")
    with pytest.raises(Refusal, match="does not start"):
        load(tmp_path)


@pytest.mark.parametrize("kept", [0, 100, 140, 300, 480, 560, 700, 5000])
def test_a_slice_cut_short_anywhere_fails_its_study_and_no_other(tmp_path, kept):
    path = save(tmp_path, ct_series())[10]
    save(tmp_path, ct_series(StudyInstanceUID="7.8.9"), "other")
    path.write_bytes(path.read_bytes()[:kept])
    results = load_all(tmp_path)
    assert "010.dcm" in results[STUDY].reason
    assert results["7.8.9"].concern == ""


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_whole_copy_replaces_one_cut_short(tmp_path, syntax):
    series = ct_series()
    if syntax:
        series[10].compress(syntax)
    path = save(tmp_path / "a", series)[10]
    save(tmp_path / "b", series)
    path.write_bytes(path.read_bytes()[:-200])
    assert load(tmp_path).concern == ""
    assert fates(tmp_path)["a/010.dcm"][0] == "failed"


def test_a_slice_that_decodes_to_zeros_fails_its_study(tmp_path):
    volume = chest()
    volume[0] = -1024
    save(tmp_path, ct_series(volume))
    assert load(tmp_path).reason == "image 1 is blank"


def test_nifti_may_be_padded_at_its_ends_but_not_blank_within(tmp_path):
    volume = chest()
    volume[0] = -1024
    assert load(save_nifti(tmp_path / "a.nii", volume)).concern == ""
    volume[9] = -1024
    assert load(save_nifti(tmp_path / "a.nii", volume)).reason == "slice 11 is blank"


@pytest.mark.parametrize("intercept", [0, -2048, 30000])
def test_a_wrong_intercept_fails(tmp_path, intercept):
    save(tmp_path, ct_series(RescaleIntercept=intercept))
    assert "impossible" in load(tmp_path).reason


def test_jpeg_2000_whose_sign_disagrees_with_the_header_fails(tmp_path):
    (dataset,) = ct_series(chest()[10:11], RescaleIntercept=0, PixelRepresentation=0)
    stream = encoded(chest()[10].view(np.uint16), "JPEG2000")
    save(tmp_path, [encapsulated(dataset, stream, uid.JPEG2000Lossless)])
    assert "impossible" in load(tmp_path).reason


def test_a_jpeg_stream_that_lost_a_disk_block_fails(reference_data, tmp_path):
    content = (reference_data / "formats/torchxrayvision/Fake_MONOHR1.dcm").read_bytes()
    (tmp_path / "a.dcm").write_bytes(content[:32768] + bytes(4096) + content[36864:])
    assert "damaged" in load(tmp_path).reason


def test_an_implant_is_not_impossible(tmp_path):
    volume = chest()
    volume[:, 48:54, 30:36] = 20000
    save(tmp_path, ct_series(volume))
    assert load(tmp_path).concern == ""


@pytest.mark.parametrize("level", [np.uint8(0), np.uint8(255), np.uint16(900)])
@pytest.mark.parametrize("modality", ["ct", "xray"])
def test_a_blank_image_fails(tmp_path, level, modality):
    Image.fromarray(np.full((64, 64), level)).save(tmp_path / "a.png")
    assert load(tmp_path, modality=modality).reason == "the image is blank"


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.nii", "a.nii.gz"])
def test_half_a_file_fails(tmp_path, name):
    path = tmp_path / name
    if "nii" in name:
        save_nifti(path, chest())
    else:
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "damaged or incomplete" in load(tmp_path).reason


def test_a_wrong_gzip_checksum_fails(tmp_path):
    path = save_nifti(tmp_path / "a.nii.gz", chest())
    path.write_bytes(path.read_bytes()[:-8] + bytes(4) + path.read_bytes()[-4:])
    assert "damaged" in load(tmp_path).reason


def test_a_tiff_stack_is_refused_rather_than_judged_by_its_first_page(tmp_path):
    page = Image.fromarray(ramp())
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    assert "several pages" in load(tmp_path).reason


def test_a_scan_of_the_other_modality_gives_no_pixels(tmp_path):
    save(tmp_path, [radiograph()])
    (result,) = load_cases(inventory(tmp_path).cases, Preprocessing(modality="ct"))
    assert result == Failure("an X-ray, where CT is wanted")


@pytest.mark.parametrize(("side", "frames"), [(20000, 1), (64, 10**9), (2000, 1000)])
def test_oversized_dicom_is_refused_by_its_header(tmp_path, side, frames):
    save(tmp_path, [radiograph(Rows=side, Columns=side, NumberOfFrames=frames)])
    assert "over the limit" in fates(tmp_path)["000.dcm"][1]


@pytest.mark.parametrize("side", [11000, 60000])
def test_an_oversized_png_is_refused_by_its_header(tmp_path, side):
    content = encoded(ramp(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    (tmp_path / "a.png").write_bytes(content[:12] + header + checksum + content[33:])
    assert "over the limit" in load(tmp_path).reason


def test_an_oversized_nifti_is_refused_by_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock))
    assert "over the limit" in fates(tmp_path)["a.nii.gz"][1]


def test_a_stream_larger_than_its_header_says_is_refused(tmp_path):
    stream = encoded(np.zeros((640, 640), np.uint16), "JPEG2000")
    save(tmp_path, [encapsulated(radiograph(), stream, uid.JPEG2000Lossless)])
    assert "not of the size" in load(tmp_path).reason


def test_deflated_dicom_is_inflated_only_up_to_the_limit(tmp_path, monkeypatch):
    dataset = radiograph(ImageComments="x" * 10000)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    (path,) = save(tmp_path, [dataset])
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 10000)
    with pytest.raises(limits.Unreadable, match="over the limit"):
        read_frames(path)


def test_every_file_with_a_garbled_header_gets_a_fate(tmp_path):
    random = np.random.default_rng(0)
    for path in save(tmp_path, ct_series(chest(150))):
        content = np.frombuffer(path.read_bytes(), np.uint8).copy()
        content[random.integers(132, 800, 3)] = random.integers(0, 256, 3)
        path.write_bytes(content)
    found = fates(tmp_path)
    assert len(found) == 150
    assert all(reason for status, reason in found.values() if status != "used")
    assert Failure in map(type, load_all(tmp_path).values())
