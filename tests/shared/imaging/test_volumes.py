import nibabel
import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from shared.bundle.manifest import Preprocessing
from shared.errors import WrongUsage
from shared.imaging.arrays import case_from_array
from shared.imaging.loading import content_digest, load_cases, original
from tests.scans import (
    SIZE,
    chest,
    ct_series,
    instance,
    inventory,
    load,
    save,
    save_nifti,
    windowed,
)

CT = Preprocessing(modality="ct", size=SIZE)
LUNGS = windowed(chest()[1:])


def from_array(volume, **options):
    return next(load_cases([case_from_array("a", volume, "ct", **options)], CT))


def holding(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def enhanced(volume):
    """Stored from foot to head."""
    shared = holding(
        PlaneOrientationSequence=[holding(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[holding(RescaleSlope=2, RescaleIntercept=-1024)],
    )
    return instance(
        ((volume[::-1] + 1024) // 2).astype(np.uint16),
        SOPClassUID=uid.EnhancedCTImageStorage,
        Modality="CT",
        InstanceNumber=1,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            holding(PlanePositionSequence=[holding(ImagePositionPatient=[0, 0, 5 * at])])
            for at in range(len(volume))
        ],
    )


def test_dicom_nifti_and_an_array_give_the_lungs_with_a_margin(tmp_path):
    save(tmp_path / "dicom", ct_series())
    nifti = save_nifti(tmp_path / "chest.nii.gz", chest())
    for pixels in (load(tmp_path / "dicom"), load(nifti), from_array(chest())):
        assert np.array_equal(pixels.images, LUNGS)
        assert pixels.concern == ""


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_enhanced_ct_is_read_and_leads_back_to_its_frames(tmp_path, syntax):
    dataset = enhanced(chest())
    if syntax:
        dataset.compress(syntax)
    (path,) = save(tmp_path, [dataset])
    pixels = load(tmp_path)
    assert np.array_equal(pixels.images, LUNGS)
    assert pixels.slice_names[0] == "image 1 frame 19"
    shown = original(inventory(tmp_path).cases[0], pixels.slices[0], CT)
    assert (shown.file, shown.frame) == (path, 18)


@pytest.mark.parametrize(
    ("cosines", "store"),
    [
        ([-1, 0, 0, 0, -1, 0], lambda volume: volume[:, ::-1, ::-1]),
        ([-1, 0, 0, 0, 1, 0], lambda volume: volume[:, :, ::-1]),
        ([0, 1, 0, -1, 0, 0], lambda volume: volume[:, :, ::-1].transpose(0, 2, 1)),
    ],
)
def test_a_patient_lying_any_way_is_shown_upright(tmp_path, cosines, store):
    save(tmp_path, ct_series(store(chest()), ImageOrientationPatient=cosines))
    assert np.array_equal(load(tmp_path).images, LUNGS)


@pytest.mark.parametrize("padding", [-3024, 40, 30000])
def test_padding_becomes_air_even_if_tissue_has_its_value(tmp_path, padding):
    padded, expected = chest(), chest()
    padded[:, :3], expected[:, :3] = padding, -1024
    series = ct_series(padded)
    for dataset in series:
        dataset.add_new("PixelPaddingValue", "SS", padding + 1024)
    save(tmp_path, series)
    assert np.array_equal(load(tmp_path).images, windowed(expected[1:]))


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_preamble_meta_or_extension_are_read(tmp_path, implicit):
    for at, dataset in enumerate(ct_series()):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"IM{at}", implicit_vr=implicit, little_endian=True)
    assert np.array_equal(load(tmp_path).images, LUNGS)


def test_thin_slices_are_averaged_so_that_a_lesion_on_one_still_shows(tmp_path):
    thin = chest().repeat(5, axis=0)
    thin[51, 28:34, 16:22] = -100
    paths = save(tmp_path, ct_series(thin, step=1))
    pixels = load(tmp_path)
    assert (len(pixels.images), pixels.slice_names[9]) == (19, "image 51–55")
    assert pixels.images[9, 30, 18] == windowed((4 * -850 - 100) / 5)
    shown = original(inventory(tmp_path).cases[0], pixels.slices[9], CT)
    assert shown.file == paths[52]
    assert np.array_equal(shown.grey, windowed(thin[52]))


def test_bowel_gas_below_the_lungs_is_left_out():
    volume = chest(60)
    volume[17:, 20:30, 24:40] = -1000
    assert from_array(volume).slices == tuple(range(1, 22))


def test_slices_filled_by_consolidation_are_kept():
    volume = chest()
    volume[8:13] = volume[0]
    assert from_array(volume).slices == tuple(range(1, 20))


@pytest.mark.parametrize(
    ("lungs", "concern"),
    [
        ((0, 17), "the lungs are cut off at the top"),
        ((3, 20), "the lungs are cut off at the bottom"),
        ((0, 0), "little or no aerated lung is visible"),
    ],
)
def test_missing_lung_is_for_review(lungs, concern):
    assert from_array(chest(lungs=lungs)).concern == concern


def test_one_missing_slice_is_for_review_only_near_the_lungs(tmp_path):
    paths = save(tmp_path, ct_series(chest(30)))
    paths[26].unlink()
    assert load(tmp_path).concern == ""
    paths[9].unlink()
    assert load(tmp_path).concern == "slices are missing: a gap of 10 mm follows image 9"


def test_a_sparse_series_is_for_review(tmp_path):
    save(tmp_path, ct_series(step=20, SliceThickness=1))
    assert "20 mm apart" in load(tmp_path).concern


def test_a_lone_slice_is_read_but_for_review(tmp_path):
    save(tmp_path, ct_series()[10:11])
    assert "only one slice" in load(tmp_path).concern


def test_shifted_nifti_needs_its_offset_and_true_nifti_ignores_it(tmp_path):
    shifted = save_nifti(tmp_path / "shifted.nii", chest() + 1024)
    assert "--hu-offset" in load(shifted).reason
    for path in (shifted, save_nifti(tmp_path / "true.nii", chest())):
        assert np.array_equal(load(path, hu_offset=1024).images, LUNGS)


def test_scaled_nifti2_is_read(tmp_path):
    image = nibabel.Nifti2Image(chest().T.astype(np.float32), np.diag([-1, -1, -5, 1]), dtype="i2")
    nibabel.save(image, tmp_path / "chest.nii")
    assert np.abs(load(tmp_path).images - LUNGS).max() <= 1


def test_a_mask_is_no_scan(tmp_path):
    save_nifti(tmp_path / "mask.nii.gz", (chest() == -850).astype(np.uint8))
    assert "impossible" in load(tmp_path).reason


def test_an_array_digest_follows_its_values_and_spacing():
    def digest(volume, **options):
        return content_digest(case_from_array("a", volume, "ct", **options))

    assert digest(chest()) == digest(np.asfortranarray(chest()))
    assert len({digest(chest()), digest(chest() + 1), digest(chest(), slice_spacing=1)}) == 3


def test_an_array_of_the_wrong_shape_is_refused():
    with pytest.raises(WrongUsage, match="rows, columns"):
        case_from_array("a", np.zeros((64, 64, 3)), "xray")
