"""Every row of the reference data's table of formats."""

import shutil
from importlib.util import find_spec

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

from shared.bundle.manifest import Preprocessing
from shared.imaging.cases import Failure
from shared.imaging.dicom.header import read_frames
from shared.imaging.dicom.pixels import read_volume
from shared.imaging.loading import original
from shared.imaging.sources import Source
from tests.scans import fates, inventory, load, windowed

LOSSLESS = ["", ".1", ".1.99", ".2", ".5", ".4.57", ".4.70", ".4.80", ".4.90"]
SECONDARY_CAPTURE = "torchxrayvision/1.2.276.0.7230010.3.1.4.8323329.6904.1517875201.850819.dcm"


@pytest.fixture
def formats(reference_data):
    return reference_data / "formats"


def in_syntax(formats, suffix):
    return next(formats.glob(f"cornerstone/CTImage.dcm_*_1.2.840.10008.1.2{suffix}.dcm"))


def units(path):
    return read_volume([path], Source("dicom", (read_frames(path)[0].plane,))).read(0)


def difference(first, second):
    return np.abs(first.images.astype(int) - second.images).mean()


def test_the_long_series_is_chosen_and_ordered_from_the_top(formats):
    found = inventory(formats / "tcia-lung-pet-ct-dx")
    (case,) = found.cases
    assert [file.name for file in case.files] == [f"1-{at:02}.dcm" for at in range(1, 31)]
    assert (case.patient, str(case.details.study_date)) == ("Lung_Dx-A0002", "2007-04-25")
    assert {each.status for each in found.entries if "B40f" in each.file} == {"skipped"}
    pixels = load(formats / "tcia-lung-pet-ct-dx")
    # The last slice still shows a rim of lung behind the liver.
    assert (pixels.concern, pixels.slice_names[-1]) == ("", "image 30")


def test_settings_can_choose_the_short_series_which_is_then_for_review(formats):
    pixels = load(formats / "tcia-lung-pet-ct-dx", series="b40f")
    assert pixels.slice_names == ("image 15", "image 16")
    assert "cut off" in pixels.concern


@pytest.mark.parametrize("suffix", LOSSLESS)
def test_lossless_syntaxes_give_the_same_units(formats, suffix):
    values = units(in_syntax(formats, suffix))
    # Padding, at -3024, becomes air although the padding tag names another value.
    assert (values.min(), values.max(), values[256, 256]) == (-1024, 1378, 67)
    stored = pydicom.dcmread(in_syntax(formats, ".1")).pixel_array
    assert np.array_equal(values, np.maximum(stored - 1024, -1024))


@pytest.mark.parametrize("suffix", [".4.50", ".4.81", ".4.91"])
def test_lossy_syntaxes_are_close_to_the_original(formats, suffix):
    # The 8-bit one holds steps of 32 HU, which are five grey levels.
    assert difference(load(in_syntax(formats, suffix)), load(in_syntax(formats, ".1"))) < 2.5


def test_one_instance_in_many_syntaxes_is_used_once(formats):
    found = fates(formats / "cornerstone")
    lossless = [found[in_syntax(formats, suffix).name] for suffix in LOSSLESS]
    assert sorted(status for status, _ in lossless) == ["skipped"] * 8 + ["used"]
    assert sum("duplicate" in reason for _, reason in lossless) == 8
    assert sum(status == "used" for status, _ in found.values()) == 2
    assert found["CT1_J2KR"] == ("used", "")


@pytest.mark.parametrize(("suffix", "name"), [(".4.53", "Spectral"), (".4.55", "Full Progression")])
def test_retired_jpeg_is_refused_by_name(formats, suffix, name):
    reason = load(in_syntax(formats, suffix)).reason
    assert name in reason
    assert "retired" in reason


def test_twelve_bit_jpeg_names_the_optional_decoder_or_uses_it(formats):
    result = load(in_syntax(formats, ".4.51"))
    if find_spec("libjpeg"):
        assert difference(result, load(in_syntax(formats, ".1"))) < 2
    else:
        assert "cp3net[jpeg12]" in result.reason


def test_a_study_described_as_abdomen_is_used_without_its_padding(formats):
    folder = formats / "tcia-covid-19-ny-sbu/A002304"
    found = fates(folder)
    assert found["axial/19001231-076.dcm"] == ("used", "")
    assert "reformat" in found["coronal/19001231-076.dcm"][1]
    assert load(folder).images[0, 0, 0] == windowed(-1024)


def test_only_the_chest_series_of_a_disc_is_used(formats):
    found = fates(formats / "pydicom/dicomdirtests")
    expected = {"/MR": "MR", "CT2N": "localizer", "/CR": "CSPINE", "CT2/": "HEAD", "DIR": "DIR"}
    for part, word in expected.items():
        (fate,) = {fate for file, fate in found.items() if part in file}
        assert fate[0] == "skipped"
        assert word in fate[1]
    assert {file[:13] for file, fate in found.items() if fate[0] == "used"} == {"98892001/CT5N"}


@pytest.mark.parametrize(
    ("file", "word"),
    [
        ("pydicom/J2K_pixelrep_mismatch.dcm", "HEAD"),
        ("pydicom-data/eCT_Supplemental.dcm", "BRAIN"),
        ("pydicom-data/RG3_J2KI.dcm", "EXTREMITY"),
        ("pydicom/rtdose.dcm", "dose"),
        ("highdicom/seg_image_ct_binary.dcm", "segmentation"),
        ("pydicom/test-SR.dcm", "report"),
        ("highdicom/sr_document.dcm", "report"),
        ("pydicom/SC_rgb_jpeg_dcmtk.dcm", "captured picture"),
        ("pydicom/ExplVR_LitEndNoMeta.dcm", "plan"),
    ],
)
def test_what_is_no_chest_scan_is_skipped_with_its_reason(formats, file, word):
    found = inventory(formats / file)
    assert found.cases == []
    assert found.entries[0].status == "skipped"
    assert word in found.entries[0].reason


def test_jpeg_2000_takes_its_sign_from_the_header(formats):
    values = units(formats / "pydicom/J2K_pixelrep_mismatch.dcm")
    assert (values[0, 0], values.max()) == (-1024, 1896)


def test_enhanced_ct_is_rescaled_by_its_functional_groups(formats):
    values = units(formats / "pydicom-data/eCT_Supplemental.dcm")
    assert (values.min(), values.max()) == (-1024, 1196 - 1024)


def test_a_head_that_does_not_say_so_is_for_review(formats):
    assert "no aerated lung" in load(formats / "pydicom-data/693_J2KR.dcm").concern


@pytest.mark.parametrize("file", ["pydicom-data/RG1_J2KI.dcm", "panimg/cxr.dcm"])
def test_monochrome1_comes_out_with_bright_bones(formats, file):
    (image,) = load(formats / file, size=100).images
    spine, lung = image[40:70, 47:53], image[25:45, 25:35]
    assert spine.mean() > lung.mean() + 30


def test_monochrome1_with_an_inverse_shape_is_inverted_once(formats):
    path = formats / "highdicom/dx_image.dcm"
    shown = original(inventory(path).cases[0], 0, Preprocessing(modality="xray"))
    assert np.array_equal(shown.grey, 255 - pydicom.dcmread(path).pixel_array)


def test_a_secondary_capture_is_used_and_its_monochrome1_twin_is_its_negative(formats):
    positive = load(formats / SECONDARY_CAPTURE).images
    negative = load(formats / "torchxrayvision/Fake_MONOHR1.dcm").images
    assert np.abs(positive.astype(int) + negative - 255).max() <= 2


def test_sixteen_bit_images_keep_their_contrast(formats):
    for path in [formats / "derived/cxr_16bit.png", *formats.glob("pillow/*.*")]:
        shown = original(inventory(path).cases[0], 0, Preprocessing(modality="xray")).grey
        with Image.open(path) as image:
            assert np.corrcoef(shown.ravel(), np.ravel(image))[0, 1] > 0.9, path.name
        assert np.ptp(shown) > 250
        assert not isinstance(load(path), Failure)


def test_exif_rotation_is_applied(formats):
    turned, upright = (load(formats / f"derived/cxr_{name}.jpg") for name in ("exif6", "upright"))
    assert difference(turned, upright) < 0.5


def test_lps_and_ras_volumes_are_the_same_and_show_the_dicom_study(formats):
    lps, ras = (load(formats / f"derived/chest_{name}.nii.gz") for name in ("lps", "ras"))
    assert np.array_equal(lps.images, ras.images)
    assert difference(lps, load(formats / "tcia-lung-pet-ct-dx")) < 1


def test_a_real_study_gives_identical_pixels_as_nifti(formats, tmp_path):
    files = sorted(formats.glob("tcia-lung-pet-ct-dx/*/*/2.*/*.dcm"))
    volume = np.stack([pydicom.dcmread(file).pixel_array.T for file in files], axis=-1)
    image = nibabel.Nifti1Image(volume.astype(np.int16) - 1024, np.diag([-0.65, -0.65, -8, 1]))
    nibabel.save(image, tmp_path / "chest.nii")
    assert difference(load(tmp_path, 224), load(formats / "tcia-lung-pet-ct-dx", 224)) == 0


@pytest.mark.parametrize(("name", "offset"), [("1024.tif", 1024), ("32768.png", 32768)])
def test_shifted_units_need_the_right_offset(formats, name, offset):
    path = formats / f"derived/ct_hu_plus_{name}"
    dicom = next(formats.glob("tcia-lung-pet-ct-dx/*/*/2.*/1-15.dcm"))
    assert "--hu-offset" in load(path, modality="ct").reason
    assert difference(load(path, modality="ct", hu_offset=offset), load(dicom)) == 0
    for wrong in {0, 1024, 32768} - {offset}:
        assert "impossible" in load(path, modality="ct", hu_offset=wrong).reason


@pytest.mark.parametrize(("name", "where"), [("ct_cropped", "side"), ("example_ct_sm", "top")])
def test_real_volumes_that_hold_part_of_the_lungs_are_for_review(formats, name, where):
    assert f"cut off at the {where}" in load(formats / f"totalsegmentator/{name}.nii.gz").concern


def test_a_full_size_jpeg_matches_its_png_within_rounding(reference_data, tmp_path):
    shutil.copyfile(reference_data / "full-size/IM-0001-0001.jpeg", tmp_path / "a.jpeg")
    with Image.open(tmp_path / "a.jpeg") as image:
        image.save(tmp_path / "a.png", compress_level=1)
    assert difference(load(tmp_path / "a.jpeg", 224), load(tmp_path / "a.png", 224)) < 0.3
