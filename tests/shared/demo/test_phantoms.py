import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from shared.demo.phantoms import plan_site, write_site, write_slices
from tests.pacs_servers import dicom_errors


def hounsfield(phantom):
    return np.stack([image.pixel_array + image.RescaleIntercept for image in phantom.datasets()])


@pytest.mark.parametrize("scanner", ["a", "b"])
def test_studies_are_valid_dicom_with_a_label_each(tmp_path, scanner):
    write_site(tmp_path, scanner=scanner, studies=2, seed=0, size=64)
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))
    assert sorted(row["label"] for row in rows) == ["covid", "normal"]
    assert dicom_errors(tmp_path / rows[0]["accession"] / "0003.dcm") == []


@pytest.mark.parametrize("slices", [None, 6, 10, 15, 60])
def test_lesions_lie_in_lung_on_under_a_fifth_of_the_slices(slices):
    for phantom in plan_site(scanner="b", studies=6, seed=4, slices=slices, size=64):
        lungs, lesions = phantom.masks()
        share = lesions.any(axis=(1, 2)).mean()
        assert 0 < share < 0.2 if phantom.label == "covid" else share == 0
        assert not (lesions & ~lungs).any()
        areas = lungs.sum(axis=(1, 2))
        assert areas[0] == areas[-1] == 0
        assert max(areas[1], areas[-2]) < 0.8 * areas.max()


def test_lesions_alone_set_a_diseased_chest_apart_and_the_mask_marks_them():
    (ill,) = plan_site(scanner="a", studies=1, seed=0, covid_share=1)
    _, lesions = ill.masks()
    added = hounsfield(ill) - hounsfield(replace(ill, label="normal"))
    assert np.median(added[lesions]) > 400
    assert not added[~lesions.any(axis=(1, 2))].any()


def test_scanners_differ_in_noise_and_calibration():
    air_a, air_b = (
        hounsfield(plan_site(scanner=name, studies=1, seed=0, slices=6)[0])[:, :10] for name in "ab"
    )
    assert air_b.std() > 1.5 * air_a.std()
    assert air_b.mean() > air_a.mean() + 10


def test_one_seed_gives_the_same_files_and_another_gives_other_patients(tmp_path):
    def contents(name, seed):
        write_site(tmp_path / name, scanner="a", studies=1, seed=seed, slices=6, size=32)
        return {path.read_bytes() for path in (tmp_path / name).rglob("*.*")}

    assert contents("first", 1) == contents("again", 1)
    assert contents("first", 1).isdisjoint(contents("other", 2))


def test_single_slices_come_with_a_sheet_that_may_lie_elsewhere(tmp_path):
    labels = write_slices(tmp_path / "scans", images=4, seed=0, labels=tmp_path / "truth.csv")
    rows = csv.DictReader((tmp_path / "truth.csv").read_text().splitlines())
    assert {row["file"]: row["label"] for row in rows} == labels
    assert not (tmp_path / "scans" / "labels.csv").exists()
    assert [Image.open(tmp_path / "scans" / name).size for name in labels] == [(96, 96)] * 4
