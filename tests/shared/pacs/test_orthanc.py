import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import RLELossless

from shared.demo.phantoms import plan_site
from shared.intake import take_in
from shared.pacs.pulling import pull
from shared.pacs.results import Outcome, write_result
from shared.pacs.sending import send
from shared.storage.home import Home
from tests.pacs_servers import running_orthanc

pytestmark = pytest.mark.server

PHANTOMS = plan_site(scanner="a", studies=5, seed=2, slices=6, size=64)
COMPRESSED, XRAY = PHANTOMS[0], PHANTOMS[4]


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    """Study n is dated n March 2021."""
    with running_orthanc(tmp_path_factory.mktemp("orthanc")) as server:
        for phantom in PHANTOMS:
            for image in phantom.datasets():
                image.StudyDate = f"202103{phantom.number:02}"
                image.Modality = "DX" if phantom is XRAY else "CT"
                if phantom is COMPRESSED:
                    image.compress(RLELossless, generate_instance_uid=False)
                server.store([image])
        yield server


def studies_in(folder):
    uids = {phantom.uid: phantom.number for phantom in PHANTOMS}
    return sorted(uids[path.name] for path in folder.iterdir())


@pytest.mark.parametrize("role", ["source", "target"])
def test_each_site_pulls_whole_studies_across_pages_and_only_once(orthanc, cli, tmp_path, role):
    orthanc.write_settings(Home.of(role), "page_size = 2")
    command = (f"{role}-site", "pull", "--modality", "ct", "--data", tmp_path)
    first = cli(*command)
    assert first.returncode == 0, first.stderr
    assert studies_in(tmp_path) == [1, 2, 3, 4]
    for phantom in PHANTOMS[:4]:
        for image in phantom.datasets():
            pulled = dcmread(tmp_path / phantom.uid / f"{image.SOPInstanceUID}.dcm")
            assert np.array_equal(pulled.pixel_array, image.pixel_array)
            assert pulled.file_meta.TransferSyntaxUID.is_compressed == (phantom is COMPRESSED)
    assert "Already there: 4" in cli(*command).stdout


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--from", "2021-03-02", "--to", "2021-03-03"], [2, 3]),
        (["--from", "2021-03-04"], [4, 5]),
        (["--to", "2021-03-01"], [1]),
        (["--modality", "xray"], [5]),
    ],
)
def test_studies_are_selected_by_date_and_modality(orthanc, cli, tmp_path, options, expected):
    orthanc.write_settings(Home.of("target"))
    assert cli("target-site", "pull", "--data", tmp_path, *options).returncode == 0
    assert studies_in(tmp_path) == expected


def test_accession_list_fetches_its_studies_and_names_the_absent(orthanc, cli, tmp_path):
    orthanc.write_settings(Home.of("target"))
    (listed := tmp_path / "list.txt").write_text(f"{PHANTOMS[2].accession}\nA&B 1\n")
    done = cli("target-site", "pull", "--accessions", listed, "--data", tmp_path / "scans")
    assert done.returncode == 3
    assert "no study with accession number A&B 1" in done.stderr
    assert studies_in(tmp_path / "scans") == [3]


def test_wrong_password_is_named_and_not_shown(orthanc, cli, tmp_path, monkeypatch):
    orthanc.write_settings(Home.of("target"))
    monkeypatch.setenv("CP3NET_PACS_PASSWORD", "mistyped")
    done = cli("target-site", "pull", "--modality", "ct", "--data", tmp_path)
    assert done.returncode == 1
    assert "did not accept the credentials" in done.stderr
    assert "mistyped" not in done.stderr


def test_results_are_filed_in_the_scans_study_once(orthanc, tmp_path):
    home, accessions = Home.of("target"), [PHANTOMS[1].accession]
    orthanc.write_settings(home)
    pull("target", tmp_path / "scans", accessions=accessions)
    (case,) = take_in(home, tmp_path / "scans").cases
    outcome = Outcome("ok", "normal", {"covid": 0.1, "normal": 0.9}, model="ab" * 32)
    picture = np.full((600, 900, 3), 90, np.uint8)
    before = orthanc.call("/statistics")

    for _ in range(2):
        sent = send(home, write_result(case, outcome, tmp_path / "results", picture))
        assert (sent.stored, sent.problems) == (2, [])

    after = orthanc.call("/statistics")
    counts = ("CountPatients", "CountStudies", "CountSeries", "CountInstances")
    assert [after[count] - before[count] for count in counts] == [0, 0, 2, 2]
    (study,) = orthanc.call("/tools/lookup", PHANTOMS[1].uid)
    series = orthanc.call(f"/studies/{study['ID']}/series")
    assert sorted(each["MainDicomTags"]["Modality"] for each in series) == ["CT", "OT", "SR"]

    pull("target", tmp_path / "scans", accessions=accessions)
    assert [again.files for again in take_in(home, tmp_path / "scans").cases] == [case.files]
