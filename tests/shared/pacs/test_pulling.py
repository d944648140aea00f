import logging
import shutil
import socket
import ssl
import subprocess
from datetime import date

import pytest
from pydicom import dcmread

from shared.demo.phantoms import plan_site
from shared.errors import Refusal, WrongUsage
from shared.intake import take_in
from shared.pacs.pulling import pull
from shared.pacs.search import read_accessions
from shared.sheets.options import SheetOptions
from shared.storage.home import Home
from tests.pacs_servers import MockPacs
from tests.support import require

PHANTOMS = plan_site(scanner="a", studies=3, seed=1, slices=6, size=32)


@pytest.fixture
def pacs():
    with MockPacs(image for phantom in PHANTOMS for image in phantom.datasets()) as server:
        yield server


def pull_ct(pacs, folder, **options):
    return pull("target", folder, modality="ct", url=pacs.url, **options)


def settings(text):
    (Home.of("target").root / "settings.toml").write_text(text)


def pixels_in(folder):
    images = map(dcmread, folder.glob("[!.]*/*.dcm"))
    return {image.SOPInstanceUID: image.PixelData for image in images}


def pixels_of(datasets):
    return {image.SOPInstanceUID: image.PixelData for image in datasets}


def test_pages_shorter_than_asked_for_are_followed_to_the_end(pacs, tmp_path):
    pacs.page_cap = 2
    result = pull_ct(pacs, tmp_path)
    assert (result.fetched, result.files, result.problems) == (3, 18, [])
    assert pixels_in(tmp_path) == pixels_of(pacs.datasets)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_pacs_that_repeats_a_full_page_is_refused(pacs, tmp_path):
    settings("[pacs]\npage_size = 2")
    pacs.ignores_offset, pacs.page_cap = True, 2
    with pytest.raises(Refusal, match="repeats its first 2 results"):
        pull_ct(pacs, tmp_path)


def test_pacs_without_paging_is_asked_for_larger_pages(pacs, tmp_path):
    settings("[pacs]\npage_size = 2")
    pacs.ignores_offset = True
    assert pull_ct(pacs, tmp_path).files == 18


def test_study_whose_files_are_not_all_listed_is_not_taken_for_whole(pacs, tmp_path):
    pacs.listing_cap = 4
    result = pull_ct(pacs, tmp_path)
    assert result.fetched == 0
    assert "only 4 of the study's 6" in result.problems[0]


def test_study_with_a_cut_off_reply_is_held_back_and_then_resumed(pacs, tmp_path, cli):
    cut = pacs.datasets[5].SOPInstanceUID
    pacs.cut_inside = {cut}
    command = ("target-site", "pull", "--modality", "ct", "--url", pacs.url, "--data", tmp_path)
    first = cli(*command)
    assert first.returncode == 3
    assert f"Study {PHANTOMS[0].accession}" in first.stderr
    assert "cut its reply off" in first.stderr
    assert pixels_in(tmp_path) == pixels_of(pacs.datasets[6:])
    cases = take_in(Home.of("target"), tmp_path).cases
    assert {case.id for case in cases} == {PHANTOMS[1].uid, PHANTOMS[2].uid}

    pacs.cut_inside, pacs.requests = set(), []
    assert cli(*command).returncode == 0
    assert pixels_in(tmp_path) == pixels_of(pacs.datasets)
    assert [path.split("/")[-1] for path, _ in pacs.requests if "/series/" in path] == [cut]
    assert not (tmp_path / ".incoming").exists()


def test_study_that_grew_gains_only_its_new_files(pacs, tmp_path):
    late = pacs.datasets.pop()
    pull_ct(pacs, tmp_path)
    pacs.datasets.append(late)
    result = pull_ct(pacs, tmp_path)
    assert (result.fetched, result.already_here, result.files) == (1, 2, 1)


def test_conditions_hold_even_if_the_pacs_ignores_them(pacs, tmp_path):
    for image in pacs.datasets:
        image.StudyDate = "20200601" if image.StudyInstanceUID == PHANTOMS[2].uid else "20200531"
    pull_ct(pacs, tmp_path / "dated", first_day=date(2020, 6, 1))
    pull_ct(pacs, tmp_path / "listed", accessions=[PHANTOMS[1].accession])
    assert [path.name for path in (tmp_path / "dated").iterdir()] == [PHANTOMS[2].uid]
    assert [path.name for path in (tmp_path / "listed").iterdir()] == [PHANTOMS[1].uid]
    assert pull("target", tmp_path, modality="xray", url=pacs.url).matched == 0


@pytest.mark.filterwarnings("ignore:Invalid value for VR DA")
def test_study_with_an_old_style_date_is_selected(pacs, tmp_path):
    for image in pacs.datasets:
        image.StudyDate = "2020.06.02"
    assert pull_ct(pacs, tmp_path, first_day=date(2020, 6, 1), dry_run=True).matched == 3


def test_dry_run_counts_and_writes_nothing(pacs, tmp_path):
    assert pull_ct(pacs, tmp_path, dry_run=True).matched == 3
    assert not list(tmp_path.iterdir())


def test_busy_pacs_is_asked_again(pacs, tmp_path):
    pacs.statuses = [503, 429]
    assert pull_ct(pacs, tmp_path).fetched == 3


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "credentials"), (403, "not allowed"), (404, "DICOMweb root"), (302, "redirects")],
)
def test_error_names_its_cause_but_no_secret_or_patient(
    pacs, tmp_path, cli, monkeypatch, caplog, status, cause
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("CP3NET_PACS_TOKEN", "s3cret")
    pacs.statuses = [status]
    done = cli("source-site", "pull", "--accession", "A77", "--url", pacs.url, "--data", tmp_path)
    assert done.returncode == 1
    assert cause in done.stderr
    assert pacs.requests == [("/dicom-web/studies", "Bearer s3cret")]
    for private in ("s3cret", "A77", "Doe"):
        assert private not in done.stderr + done.stdout + caplog.text


def test_login_page_in_place_of_dicomweb_is_named(pacs, tmp_path):
    pacs.statuses = [200] * 3
    with pytest.raises(Refusal, match="is not DICOMweb"):
        pull_ct(pacs, tmp_path)


def test_credentials_go_only_to_the_pacs_in_the_settings(pacs, tmp_path, monkeypatch):
    monkeypatch.setenv("CP3NET_PACS_TOKEN", "s3cret")
    settings(f'[pacs]\nurl = "{pacs.url}"')
    with MockPacs([]) as other:
        pull_ct(other, tmp_path)
    assert [login for _, login in other.requests] == [None]


def test_credentials_in_the_address_are_refused_unseen(pacs, tmp_path):
    with pytest.raises(Refusal, match="no credentials") as refusal:
        pull("target", tmp_path, modality="ct", url=pacs.url.replace("//", "//me:s3cret@"))
    assert "s3cret" not in str(refusal.value)
    assert not pacs.requests


def test_plain_http_beyond_this_machine_needs_consent(pacs, tmp_path, monkeypatch):
    monkeypatch.setattr("shared.pacs.connection._is_loopback", lambda host: False)
    with pytest.raises(Refusal, match="unencrypted"):
        pull_ct(pacs, tmp_path)
    assert not pacs.requests
    settings("[pacs]\nallow_http = true")
    assert pull_ct(pacs, tmp_path, dry_run=True).matched == 3


def test_certificate_is_trusted_only_through_the_named_authority(tmp_path):
    require(shutil.which("openssl"), "openssl is not installed")
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pacs "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem"
    )
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with MockPacs(PHANTOMS[0].datasets(), tls) as pacs:
        with pytest.raises(Refusal, match="ca_file"):
            pull_ct(pacs, tmp_path)
        settings(f"[pacs]\nca_file = '{tmp_path / 'ca.pem'}'")
        assert pull_ct(pacs, tmp_path, dry_run=True).matched == 1


def test_pacs_that_is_down_is_named(tmp_path):
    with socket.socket() as closed, pytest.raises(Refusal, match="cannot be reached"):
        closed.bind(("127.0.0.1", 0))
        pull("target", tmp_path, modality="ct", url=f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_password_file_that_everyone_can_read_is_refused(pacs, tmp_path):
    (secret := Home.of("target").root / "secret").write_text("x")
    secret.chmod(0o644)
    settings('[pacs]\nusername = "me"\npassword_file = "secret"')
    with pytest.raises(Refusal, match="chmod 600"):
        pull_ct(pacs, tmp_path)


@pytest.mark.parametrize("options", [{}, {"accessions": ["*"]}, {"accessions": [" "]}])
def test_whole_archive_is_never_fetched_by_accident(pacs, tmp_path, options):
    with pytest.raises(WrongUsage):
        pull("target", tmp_path, url=pacs.url, **options)
    assert not pacs.requests


@pytest.mark.parametrize(
    "text", ["007\r\n\r\nA8\r\n", "List\nName;Accession No.\nx;007\ny;A8\nz;\n", "007,\nA8,\n"]
)
def test_accession_numbers_come_from_a_bare_list_or_a_sheet(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert read_accessions(tmp_path / "list.csv", SheetOptions()) == ["007", "A8"]


@pytest.mark.parametrize("text", ["name;born\nDoe;1950\n", "PatientID\n007\n"])
def test_sheet_without_an_accession_column_is_not_taken_for_a_list(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(Refusal, match='no "accession" column'):
        read_accessions(tmp_path / "list.csv", SheetOptions())
