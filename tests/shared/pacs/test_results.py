from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset, dcmread

from shared.demo.phantoms import write_site
from shared.errors import Refusal
from shared.imaging.cases import Case
from shared.intake import take_in
from shared.pacs.results import Outcome, write_result
from shared.pacs.sending import send
from shared.storage.home import Home
from tests.pacs_servers import MockPacs, dicom_errors

MODEL = "ab" * 32
COVID = Outcome("ok", "covid", {"covid": 0.875, "normal": 0.125}, "", MODEL, True)
PICTURE = np.random.default_rng(0).integers(0, 256, (65, 301, 3), dtype=np.uint8)


@pytest.fixture
def case(tmp_path):
    (phantom,) = write_site(tmp_path / "scans", scanner="a", studies=1, seed=0, slices=6, size=32)
    return Case(phantom.uid, phantom.patient_id, tuple(sorted(tmp_path.rglob("*.dcm"))))


def texts(report):
    items = (item for item in report.ContentSequence if item.ValueType == "TEXT")
    return {item.ConceptNameCodeSequence[0].CodeMeaning: item.TextValue for item in items}


def test_report_states_the_finding_its_probabilities_and_the_model(case, tmp_path):
    report = dcmread(write_result(case, COVID, tmp_path / "out")[0])
    assert texts(report)["Finding"] == "covid"
    assert texts(report)["Algorithm Version"] == MODEL
    assert "were calibrated at this site" in texts(report)["Calibration"]
    assert {
        item.ContentSequence[0].TextValue: item.MeasuredValueSequence[0].NumericValue
        for item in report.ContentSequence
        if item.ValueType == "NUM"
    } == {"covid": 0.875, "normal": 0.125}
    (series,) = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert len(series.ReferencedSOPSequence) == 6


def test_results_are_valid_research_output_in_the_scans_study(case, tmp_path):
    paths, scan = write_result(case, COVID, tmp_path / "out", PICTURE), dcmread(case.files[0])
    for path in paths:
        result = dcmread(path)
        assert dicom_errors(path) == []
        assert (result.Manufacturer, result.ContentQualification) == ("cp3net", "RESEARCH")
        for tag in ("StudyInstanceUID", "PatientID", "PatientName", "AccessionNumber", "StudyDate"):
            assert result.get(tag) == scan.get(tag)
        assert path.stat().st_mode & 0o777 == 0o600
    pixels = dcmread(paths[1]).pixel_array
    assert np.array_equal(pixels[:65], PICTURE)
    assert pixels[65:].max() > 128


@pytest.mark.parametrize("status", ["review", "failed"])
def test_case_that_is_not_ok_states_no_finding(case, tmp_path, status):
    write_result(case, COVID, tmp_path / "out", PICTURE)
    outcome = replace(COVID, status=status, reason="It could be COVID or Normal.")
    (path,) = write_result(case, outcome, tmp_path / "out", PICTURE)
    assert list((tmp_path / "out").iterdir()) == [path]
    assert texts(dcmread(path))["Status"].startswith(status)
    for word in (b"covid", b"normal", b"0.875"):
        assert word not in path.read_bytes().lower()
    assert dicom_errors(path) == []


def test_uids_change_with_the_model_or_the_verdict_and_not_with_rounding(case, tmp_path):
    def uid(**changes):
        return dcmread(write_result(case, replace(COVID, **changes), tmp_path)[0]).SOPInstanceUID

    assert uid() == uid(probabilities={"covid": 0.8751, "normal": 0.1249})
    assert len({uid(), uid(model="cd" * 32), uid(prediction="normal"), uid(status="review")}) == 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_untidy_scan_gives_valid_results_under_the_same_name(case, tmp_path):
    for path in case.files:
        scan = dcmread(path)
        del scan.PatientBirthDate, scan.StudyID, scan.AccessionNumber, scan.StudyTime
        scan.SpecificCharacterSet, scan.PatientName = "ISO_IR 100", "Müller^Jörg"
        scan.PatientSex, scan.StudyDate = "U", "unknown"
        scan.save_as(path)
    case.files[0].write_bytes(b"damaged")
    for path in write_result(case, replace(COVID, prediction="肺炎"), tmp_path / "out", PICTURE):
        assert dcmread(path).PatientName == "Müller^Jörg"
        assert dicom_errors(path) == []


@pytest.mark.parametrize(
    "name", ["panimg/cxr.dcm", "cornerstone/CT1_J2KR", "highdicom/dx_image.dcm"]
)
def test_results_for_real_scans_are_valid(reference_data, tmp_path, name):
    scan = reference_data / "formats" / name
    case = Case(dcmread(scan).StudyInstanceUID, "patient", (scan,))
    paths = write_result(case, COVID, tmp_path, PICTURE)
    assert [dicom_errors(path) for path in paths] == [[], []]


def test_plain_image_has_no_study_and_gives_no_file(tmp_path):
    assert write_result(Case("1.png", "1", (tmp_path / "1.png",)), COVID, tmp_path) == []


def test_results_beside_their_scans_are_not_read_back(case, tmp_path):
    paths = write_result(case, COVID, tmp_path / "scans", PICTURE)
    inventory = take_in(Home.of("target"), tmp_path / "scans").inventory
    fates = {entry.file: entry.status for entry in inventory.entries}
    assert [fates[path.name] for path in paths] == ["skipped", "skipped"]


def test_result_that_the_pacs_does_not_confirm_is_not_counted(case, tmp_path):
    with MockPacs([]) as pacs:
        sent = send(Home.of("target"), write_result(case, COVID, tmp_path), pacs.url)
    assert sent.stored == 0
    assert "did not confirm" in sent.problems[0]


def test_what_was_stored_is_counted_though_the_pacs_then_refuses_the_login(case, tmp_path):
    paths = write_result(case, COVID, tmp_path, PICTURE)
    receipt = Dataset()
    receipt.ReferencedSOPSequence = [Dataset()]
    receipt.ReferencedSOPSequence[0].ReferencedSOPInstanceUID = dcmread(paths[0]).SOPInstanceUID
    with MockPacs([]) as pacs:
        pacs.receipt, pacs.statuses = receipt.to_json().encode(), [200, 401]
        sent = send(Home.of("target"), paths, pacs.url)
    (problem,) = sent.problems
    assert sent.stored == 1
    assert problem.startswith("1 of 2 files")
    assert "credentials" in problem


def test_scan_is_never_sent_in_place_of_a_result(case):
    with MockPacs([]) as pacs, pytest.raises(Refusal, match="not a result"):
        send(Home.of("target"), case.files, pacs.url)
