from pathlib import Path

import pytest
from pydicom import dcmread

from shared.storage.home import Home
from target_site.prediction import predict
from tests.pacs_servers import dicom_errors, running_orthanc
from tests.target_site.results.hospital import rows_of


def findings(path):
    items = dcmread(path).ContentSequence
    return [it.TextValue for it in items if it.ConceptNameCodeSequence[0].CodeValue == "121071"]


def test_only_ok_studies_get_a_finding_and_a_heat_map_and_results_are_not_scans(dicom_hospital):
    spoilt = sorted(dicom_hospital.scans.glob("*/0006.dcm"))[0]
    spoilt.write_bytes(spoilt.read_bytes()[:-5000])
    predict(dicom_hospital.adapted, "scans", dicom="scans/results")
    rows = rows_of("predictions.csv")
    assert {"ok", "failed"} <= {row["status"] for row in rows}
    for row in rows:
        stated = findings(f"scans/results/{row['case']}-report.dcm")
        assert stated == ([row["prediction"]] if row["status"] == "ok" else [])
        assert Path(f"scans/results/{row['case']}-heat-map.dcm").exists() == bool(stated)
    predict(dicom_hospital.adapted, "scans")
    assert rows_of("predictions.csv") == rows


def test_dicom_results_for_plain_images_are_refused_before_any_work(hospital, cli):
    done = cli(
        "target-site", "predict", "--model", hospital.adapted, "--data", "scans", "--dicom", "out"
    )
    assert (done.returncode, Path("predictions.csv").exists()) == (1, False)
    assert "none of these scans is DICOM" in done.stderr


@pytest.mark.server
def test_the_pacs_files_valid_results_in_each_study_once(dicom_hospital, cli, tmp_path_factory):
    options = "--model", dicom_hospital.adapted, "--data", "scans", "--dicom", "out", "--send"
    with running_orthanc(tmp_path_factory.mktemp("orthanc")) as pacs:
        pacs.write_settings(Home.of("target"))
        pacs.store(map(dcmread, dicom_hospital.scans.glob("*/0001.dcm")))
        for _ in range(2):
            assert cli("target-site", "predict", *options).returncode == 0
        series = {
            it["MainDicomTags"]["StudyInstanceUID"]: len(it["Series"])
            for it in pacs.call("/studies?expand")
        }
        instances = len(pacs.call("/instances"))
    rows = rows_of("predictions.csv")
    assert series == {row["case"]: 3 if row["status"] == "ok" else 2 for row in rows}
    assert instances == sum(series.values()) > 24
    assert not any(dicom_errors(path) for path in Path("out").iterdir())
