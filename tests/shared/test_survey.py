import json

import numpy as np
import pytest
from PIL import Image

from shared import survey
from shared.bundle.manifest import Preprocessing
from shared.imaging.loading import load_cases
from tests.scans import STUDY, chest, ct_series, inventory, radiograph, ramp, save


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    save(folder, ct_series(AccessionNumber="0042"))
    Image.fromarray(ramp()).save(folder / "ramp.png")
    return folder


@pytest.mark.parametrize("program", ["source-site", "target-site"])
def test_json_gives_each_file_its_fate(cli, data, program):
    Image.new("L", (64, 64)).save(data / "blank.png")
    (data / "notes.txt").write_text("no scan")
    done = cli(program, "scan", "--data", data, "--json")
    entries = {each.pop("file"): each for each in json.loads(done.stdout)}
    assert (done.returncode, len(entries)) == (3, 23)
    assert entries["000.dcm"] == {"status": "used", "case": STUDY, "reason": ""}
    assert entries["blank.png"] == {
        "status": "failed",
        "case": "blank.png",
        "reason": "the image is blank",
    }
    assert entries["notes.txt"]["status"] == "skipped"


def test_json_is_a_list_even_when_nothing_is_usable(cli, tmp_path):
    assert json.loads(cli("source-site", "scan", "--data", tmp_path, "--json").stdout) == []
    save(tmp_path, [radiograph(BodyPartExamined="KNEE")])
    (entry,) = json.loads(cli("source-site", "scan", "--data", tmp_path, "--json").stdout)
    assert entry["reason"] == "body part KNEE, not the chest"


def test_the_summary_names_concerns_and_the_match_with_the_sheet(cli, data, tmp_path):
    (data / "009.dcm").unlink()
    (tmp_path / "sheet.csv").write_text("accession,label\n0042,covid\n0043,normal\n")
    done = cli("target-site", "scan", "--data", data, "--labels", tmp_path / "sheet.csv")
    assert done.returncode == 0
    for words in ("20 used", "a gap of 10 mm", "1 covid, 1 without", "row 3"):
        assert words in done.stdout


def test_files_are_still_listed_when_the_sheet_is_refused(cli, data, tmp_path):
    (tmp_path / "sheet.csv").write_text("accession,label\n9999,covid\n")
    done = cli("source-site", "scan", "--data", data, "--labels", tmp_path / "sheet.csv", "--json")
    assert (done.returncode, len(json.loads(done.stdout))) == (1, 21)
    assert "sheet.csv" in done.stderr


def test_previews_are_the_network_input_and_private(data, tmp_path):
    survey.scan("source", data)
    survey.scan("source", data, previews=tmp_path / "out")
    (pixels,) = load_cases(inventory(data).cases[:1], Preprocessing(modality="ct"))
    files = sorted((tmp_path / "out" / STUDY).iterdir())
    assert np.array_equal([np.asarray(Image.open(file)) for file in files], pixels.images)
    assert files[0].name == "001 image 2.png"
    assert (tmp_path / "out/ramp.png.png").stat().st_mode & 0o777 == 0o600


def test_previews_of_a_series_chosen_earlier_are_removed(data, tmp_path):
    survey.scan("source", data, previews=tmp_path / "out")
    (tmp_path / "out" / STUDY / "mine.png").touch()
    save(data, ct_series(first=101))
    survey.scan("source", data, previews=tmp_path / "out")
    expected = {f"{at:03} image {101 + at}.png" for at in range(1, 20)}
    assert {file.name for file in (tmp_path / "out" / STUDY).iterdir()} == {*expected, "mine.png"}


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_uid_cannot_steer_a_preview_out_of_its_folder(tmp_path):
    save(tmp_path / "data", [radiograph(StudyInstanceUID="../escaped")])
    survey.scan("source", tmp_path / "data", previews=tmp_path / "out")
    assert [file.parent.name for file in tmp_path.rglob("*.png")] == ["out"]


def test_previews_inside_the_data_are_refused(cli, data):
    done = cli("source-site", "scan", "--data", data, "--previews", data / "previews")
    assert done.returncode == 2
    assert not (data / "previews").exists()


def test_a_second_scan_decodes_only_what_changed(data, monkeypatch):
    first, decoded = survey.scan("source", data), []

    def watched(cases, *rest):
        return load_cases([decoded.append(case.id) or case for case in cases], *rest)

    monkeypatch.setattr(survey, "load_cases", watched)
    assert survey.scan("source", data) == first
    assert decoded == []
    save(data, ct_series(chest(lungs=(0, 17))))
    assert "cut off" in survey.scan("source", data).cases[0].concern
    assert decoded == [STUDY]
