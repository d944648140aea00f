from datetime import date

import numpy as np
import pytest
from pydicom import uid

from shared.imaging.cases import Details
from tests.scans import STUDY, chest, ct_series, fates, inventory, load, radiograph, save, windowed

LUNG_NAMES = tuple(f"image {number}" for number in range(2, 21))


def chosen(folder, **options):
    (case,) = inventory(folder, **options).cases
    return case


def test_slices_go_by_position_whatever_their_names_and_numbers(tmp_path):
    volume = chest() + np.arange(20, dtype=np.int16)[:, None, None] * 6
    series = ct_series(volume)
    order = np.random.default_rng(0).permutation(20)
    for number, dataset in zip(order[::-1], series, strict=True):
        dataset.InstanceNumber = int(number)
    save(tmp_path, [series[at] for at in order])
    assert np.array_equal(load(tmp_path).images, windowed(volume[1:]))


def test_details_come_from_the_header(tmp_path):
    tags = {"AccessionNumber": "0042", "StudyDate": "20200301", "PatientAge": "018M"}
    tags |= {"Manufacturer": "Acme", "StationName": "CT2", "PatientSex": "F"}
    save(tmp_path, ct_series(SpecificCharacterSet="ISO_IR 192", SeriesDescription="Tórax", **tags))
    case = chosen(tmp_path)
    assert (case.id, case.patient, case.modality) == (STUDY, "007", "ct")
    assert case.details == Details(
        "0042", "007", date(2020, 3, 1), "2 Tórax", "Acme / CT2", "axial", "F", 1.5, (64, 64), True
    )


def test_studies_are_grouped_by_uid_across_folders_and_share_their_patient(tmp_path):
    first, second = ct_series(), ct_series(StudyInstanceUID="1.2.4")
    save(tmp_path / "x", first[:10] + second[:10])
    save(tmp_path / "y", first[10:] + second[10:])
    cases = inventory(tmp_path).cases
    assert [(each.id, each.patient, len(each.files)) for each in cases] == [
        ("1.2.3", "007", 20),
        ("1.2.4", "007", 20),
    ]


def test_a_ct_without_modality_or_patient_is_its_own_patient(tmp_path):
    save(tmp_path, ct_series(Modality=None, PatientID=None))
    assert (chosen(tmp_path).modality, chosen(tmp_path).patient) == ("ct", STUDY)
    assert load(tmp_path).slice_names == LUNG_NAMES


def test_two_patients_under_one_study_uid_fail(tmp_path):
    save(tmp_path, [radiograph(), radiograph(PatientID="008")])
    assert "different patient ids" in load(tmp_path).reason


@pytest.mark.parametrize(
    ("tags", "word"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
        ({"SeriesDescription": "Topogram", "ImageOrientationPatient": None}, "localizer"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "dose screen"),
        (
            {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImageOrientationPatient": None},
            "dose screen",
        ),
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "reformat"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP"]}, "computed view"),
        ({"BodyPartExamined": "ABDOMEN"}, "ABDOMEN"),
        ({"BodyPartExamined": "THORACIC SPINE"}, "SPINE"),
        ({"Manufacturer": "cp3net"}, "written by cp3net"),
    ],
)
def test_what_is_no_axial_chest_series_is_skipped_even_alone(tmp_path, tags, word):
    save(tmp_path, ct_series(**tags)[:1])
    ((status, reason),) = fates(tmp_path).values()
    assert status == "skipped"
    assert word in reason


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        ({"volume": chest(4), "SeriesDescription": "Chest monitoring"}, {}),
        ({"volume": chest(40)}, {"BodyPartExamined": "CHEST"}),
        ({"volume": chest(40), "top": -200}, {}),
        ({"SeriesDescription": "Expiration"}, {}),
        ({"ImageOrientationPatient": None}, {}),
        ({"ConvolutionKernel": "B30f"}, {"ConvolutionKernel": "B70f"}),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL"]}, {}),
        ({"volume": chest(50), "step": 2}, {}),
    ],
)
def test_the_series_that_shows_the_lungs_best_is_chosen(tmp_path, loser, winner):
    save(tmp_path, ct_series(series=2, **loser) + ct_series(series=3, **winner))
    assert chosen(tmp_path).details.series == "3"


@pytest.mark.parametrize("wanted", [3, "03", "soft  TISSUE", f"{STUDY}.3", ["absent", "soft", 2]])
def test_settings_overrule_the_choice(tmp_path, wanted):
    save(tmp_path, ct_series() + ct_series(chest(5), series=3, SeriesDescription="Soft tissue"))
    assert chosen(tmp_path).details.series == "2"
    assert chosen(tmp_path, series=wanted).details.series == "3 Soft tissue"


def test_only_its_uid_or_its_body_part_brings_back_a_skipped_series(tmp_path):
    save(tmp_path, ct_series(BodyPartExamined="PECHO"))
    assert inventory(tmp_path, series=2).cases == []
    assert chosen(tmp_path, series=f"{STUDY}.2").id == STUDY
    assert chosen(tmp_path, body_parts="pecho").id == STUDY


def test_chest_and_abdomen_coded_as_abdomen_is_used(tmp_path):
    save(tmp_path, ct_series(BodyPartExamined="ABDOMEN", StudyDescription="CT Chest/Abd/Pelvis"))
    assert load(tmp_path).slice_names == LUNG_NAMES


@pytest.mark.parametrize(
    "second", [{"AcquisitionNumber": 2}, {}, {"top": 2}, {"top": 2, "AcquisitionNumber": 2}]
)
def test_a_repeated_pass_is_not_mixed_with_the_first(tmp_path, second):
    save(tmp_path, ct_series(chest() + 100, first=21, **second) + ct_series())
    pixels = load(tmp_path)
    assert np.array_equal(pixels.images, windowed(chest()[1:]))
    assert pixels.concern == ""
    assert "repeated pass" in fates(tmp_path)["000.dcm"][1]


def test_a_scan_that_numbers_each_rotation_anew_stays_whole(tmp_path):
    series = ct_series()
    for at, dataset in enumerate(series):
        dataset.AcquisitionNumber = at // 4
    save(tmp_path, series)
    assert load(tmp_path).slice_names == LUNG_NAMES


def test_slices_that_share_one_instance_uid_are_no_duplicates(tmp_path):
    save(tmp_path, ct_series(SOPInstanceUID="1.2.3.4"))
    assert load(tmp_path).slice_names == LUNG_NAMES


def test_without_positions_instance_numbers_give_the_order_and_show_a_gap(tmp_path):
    paths = save(tmp_path, ct_series(ImagePositionPatient=None)[::-1])
    assert load(tmp_path).slice_names == LUNG_NAMES
    paths[10].unlink()
    assert "missing" in load(tmp_path).concern


@pytest.mark.parametrize(
    "other",
    [
        {"ViewPosition": "LL"},
        {"ViewPosition": "AP"},
        {"PatientOrientation": ["A", "F"]},
        {"SeriesDescription": "Chest lateral"},
    ],
)
def test_the_frontal_view_is_chosen(tmp_path, other):
    save(tmp_path, [radiograph(InstanceNumber=2, **other), radiograph(ViewPosition="PA")])
    assert [status for status, _ in fates(tmp_path).values()] == ["skipped", "used"]


def test_a_view_only_described_as_lateral_is_for_review(tmp_path):
    save(tmp_path, [radiograph(SeriesDescription="CHEST_LAT")])
    assert "not frontal" in load(tmp_path).concern


def test_the_other_modality_is_skipped(tmp_path):
    save(tmp_path, [*ct_series(), radiograph(StudyInstanceUID="1.2.4")])
    assert chosen(tmp_path, modality="xray").id == "1.2.4"
    assert fates(tmp_path, modality="xray")["000.dcm"][1] == "a CT, where X-rays are wanted"


def test_a_ct_that_states_no_orientation_is_for_review(tmp_path):
    save(tmp_path, ct_series(ImageOrientationPatient=None))
    assert "which way the patient lies" in load(tmp_path).concern


def test_a_report_beside_a_series_with_a_gap_is_not_taken_for_a_lost_slice(tmp_path):
    report = radiograph(SOPClassUID=uid.XRayRadiationDoseSRStorage, Modality="SR")
    del report.PixelData, report.Rows, report.Columns
    save(tmp_path, [*ct_series(), report])[9].unlink()
    assert "slices are missing" in load(tmp_path).concern
