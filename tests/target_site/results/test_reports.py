from pathlib import Path

import pytest

from shared.demo.phantoms import plan_site
from tests.browser import opened
from tests.target_site.results.hospital import rows_of, write_rows

MARKUP = '<img src=x onerror="alert(1)">.png'
BOTH = "--report", "whole.html", "--shareable-report", "shared.html"


def write_reports(cli, command, hospital):
    site = "source-site" if command == "train" else "target-site"
    options = {
        "train": ("--backbone", "tiny", "--modality", "ct", "--steps", 5),
        "adapt": ("--model", hospital.source, "--steps", 2),
    }.get(command, ("--model", hospital.adapted))
    done = cli(site, command, "--data", "scans", *options, *BOTH)
    assert done.returncode in (0, 3), done.stderr
    return Path("whole.html").read_text(), Path("shared.html").read_text()


@pytest.mark.parametrize("command", ["train", "adapt", "predict", "evaluate"])
def test_a_shareable_report_names_no_study_patient_or_folder(dicom_hospital, cli, command):
    whole, shared = write_reports(cli, command, dicom_hospital)
    for phantom in plan_site(scanner="a", studies=12, seed=3, slices=12, size=96):
        assert phantom.uid in whole
        for private in (phantom.uid, phantom.accession, phantom.patient_id):
            assert private not in shared
    assert "image/jpeg" not in shared
    assert str(Path.cwd()) not in shared
    assert "calibrated at this site" in shared


def test_heat_maps_go_to_the_first_cases_and_stop_at_the_limit(hospital, cli, monkeypatch):
    monkeypatch.setattr("target_site.reports.parts.MOST_PICTURES", 3)
    whole, _ = write_reports(cli, "evaluate", hospital)
    assert whole.count("image/jpeg") == 3
    assert whole.count('class="flagged"><td><a href') == 3


@pytest.mark.server
@pytest.mark.parametrize("command", ["train", "adapt", "predict", "evaluate"])
def test_each_report_opens_without_error_or_request_and_names_stay_text(hospital, cli, command):
    rows = rows_of("scans/labels.csv")
    (hospital.scans / rows[0]["file"]).rename(hospital.scans / MARKUP)
    (hospital.scans / rows[1]["file"]).write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    write_rows("scans/labels.csv", [rows[0] | {"file": MARKUP}, *rows[1:]])
    write_reports(cli, command, hospital)
    with opened(Path("whole.html").absolute()) as page:
        assert MARKUP in page.locator("#cases td:first-child").all_text_contents()
        assert rows[1]["file"] in page.inner_text("main")
        assert page.get_attribute("main > :first-child", "class").startswith("verdict")
    with opened(Path("shared.html").absolute()) as page:
        assert ".png" not in page.inner_text("body")
