import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.pixels import apply_windowing

from shared.bundle.manifest import Preprocessing
from shared.imaging.arrays import case_from_array
from shared.imaging.loading import load_cases
from tests.scans import SIZE, load, radiograph, ramp, save

GREY = np.rint(ramp() / 4095 * 255).astype(np.uint8)


def shown(folder, dataset):
    save(folder, [dataset])
    return load(folder).images[0].astype(int)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_the_first_window_is_applied_as_pydicom_applies_it(tmp_path, function):
    dataset = radiograph(WindowCenter=[1500, 9], WindowWidth=[2000, 9], VOILUTFunction=function)
    expected = apply_windowing(ramp(), dataset) / 65535 * 255
    assert np.abs(shown(tmp_path, dataset) - expected).max() < 0.51


def test_a_voi_table_goes_before_a_window(tmp_path):
    curve = np.rint(np.sqrt(np.arange(4096) / 4095) * 4095).astype("<u2")
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", curve.tobytes())
    dataset = radiograph(VOILUTSequence=[table], WindowCenter=10, WindowWidth=20)
    assert np.abs(shown(tmp_path, dataset) - curve[ramp()] / 4095 * 255).max() < 0.51


def test_rescale_comes_before_the_window_and_inversion_after(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": 100, "WindowCenter": 2100, "WindowWidth": 4000}
    dataset = radiograph(PhotometricInterpretation="MONOCHROME1", **tags)
    assert np.abs(shown(tmp_path, dataset) - (255 - np.minimum(ramp() / 2000, 1) * 255)).max() < 1


def test_an_overlay_in_the_unused_bits_is_ignored(tmp_path):
    stored = ramp()
    stored[10:30] |= 0x8000
    assert np.array_equal(shown(tmp_path, radiograph(stored, BitsStored=12, HighBit=11)), GREY)


def test_padding_is_black_and_takes_no_contrast(tmp_path):
    stored = ramp()
    stored[:, 20:][20:40] = 60000
    dataset = radiograph(stored)
    dataset.add_new("PixelPaddingValue", "US", 60000)
    assert np.array_equal(shown(tmp_path, dataset), np.where(stored == 60000, 0, GREY))


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [("R\\F", ramp()[:, ::-1]), ("R\\H", ramp()[::-1, ::-1]), ("H\\L", ramp()[::-1].T)],
)
def test_a_radiograph_is_stood_upright(tmp_path, orientation, stored):
    assert np.array_equal(shown(tmp_path, radiograph(stored, PatientOrientation=orientation)), GREY)


def test_a_radiograph_stored_in_colour_is_read(tmp_path):
    dataset = radiograph()
    dataset.set_pixel_data(np.dstack([GREY] * 3), "RGB", 8)
    assert np.array_equal(shown(tmp_path, dataset), GREY)


def palette():
    image = Image.fromarray(255 - GREY)
    image.putpalette([255 - level for level in range(256) for _ in "rgb"])
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("palette.png", palette()),
        ("rgba.png", Image.fromarray(GREY).convert("RGBA")),
        ("grey.bmp", Image.fromarray(GREY)),
        ("deep.png", Image.fromarray(ramp())),
        ("float.tif", Image.fromarray((ramp() / 4095).astype(np.float32))),
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(load(tmp_path).images[0], GREY)


def test_transparent_pixels_are_black(tmp_path):
    alpha = np.where(GREY > 200, 0, 255).astype(np.uint8)
    Image.fromarray(np.dstack([GREY, alpha])).save(tmp_path / "a.png")
    assert np.array_equal(load(tmp_path).images[0], np.where(alpha, GREY, 0))


def test_a_sixteen_bit_tiff_whose_zero_is_white_is_inverted(tmp_path):
    Image.fromarray(4095 - ramp()).save(tmp_path / "a.tif", tiffinfo={262: 0})
    assert np.array_equal(load(tmp_path).images[0], GREY)


def test_a_burnt_in_marker_takes_no_contrast(tmp_path):
    stored = ramp()
    stored[1, 1:5] = 65535
    Image.fromarray(stored).save(tmp_path / "a.png")
    assert np.abs(load(tmp_path).images[0, 2:].astype(int) - GREY[2:]).max() < 12


@pytest.mark.parametrize("name", ["a.png", "a.dcm", "a"])
def test_jpeg_is_read_whatever_its_name(tmp_path, name):
    Image.fromarray(GREY).save(tmp_path / name, "JPEG", quality=98)
    assert np.abs(load(tmp_path).images[0].astype(int) - GREY).max() <= 2


def test_a_large_picture_is_the_same_as_dicom_png_and_array(tmp_path):
    large = np.random.default_rng(0).integers(0, 256, (301, 523), np.uint8)
    Image.fromarray(large).save(tmp_path / "a.png")
    (array,) = load_cases(
        [case_from_array("a", large, "xray")], Preprocessing(modality="xray", size=SIZE)
    )
    assert np.array_equal(load(tmp_path).images, array.images)
    assert np.array_equal(shown(tmp_path / "dicom", radiograph(large)), array.images[0])
