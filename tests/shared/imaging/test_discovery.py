import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from shared.bundle.manifest import Preprocessing
from shared.imaging import discovery
from shared.imaging.discovery import find_cases
from shared.imaging.isolation import worker_count
from shared.imaging.loading import content_digest, load_cases
from shared.imaging.options import ReadOptions
from tests.scans import chest, ct_series, fates, inventory, radiograph, ramp, save


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that were looked into."""
    names, sniff = [], discovery.sniff
    monkeypatch.setattr(discovery, "sniff", lambda path: names.append(path.name) or sniff(path))
    return names


def indexed(tmp_path, name="data"):
    return find_cases(tmp_path / name, ReadOptions(), tmp_path / "index")


@pytest.mark.parametrize(
    "name", [".a.png", "._a.png", "a.png.part", "labels.csv", "L.XLSX", "bundle.pt", "export.zip"]
)
def test_files_that_are_no_scans_are_skipped_unread(tmp_path, opened, name):
    Image.fromarray(ramp()).save(tmp_path / name, "PNG")
    assert fates(tmp_path)[name][0] == "skipped"
    assert opened == []


def test_links_are_followed_once_and_a_pipe_is_never_opened(tmp_path):
    save(tmp_path / "elsewhere", [radiograph()])
    (data := tmp_path / "data").mkdir()
    (data / "linked").symlink_to(tmp_path / "elsewhere")
    (data / "loop").symlink_to(data)
    (data / "gone.png").symlink_to(tmp_path / "gone")
    os.mkfifo(data / "pipe.dcm")
    statuses = {file: status for file, (status, _) in fates(data).items()}
    assert statuses == {"linked/000.dcm": "used", "gone.png": "failed", "pipe.dcm": "skipped"}


def test_a_second_run_reads_only_what_changed(tmp_path, opened):
    paths = save(tmp_path / "data", ct_series())
    first = indexed(tmp_path)
    opened.clear()
    second = indexed(tmp_path)
    assert (second, opened) == (first, [])
    assert second.cases[0].source == first.cases[0].source

    before = paths[3].stat()
    paths[3].write_bytes(paths[3].read_bytes().replace(b"CS\x02\x00CT", b"CS\x02\x00MR"))
    os.utime(paths[3], ns=(before.st_atime_ns, before.st_mtime_ns))
    paths[4].unlink()
    assert len(indexed(tmp_path).cases[0].files) == 18
    assert opened == ["003.dcm"]


@pytest.mark.parametrize("kept", [0, 10, 1000])
def test_a_damaged_index_costs_only_time(tmp_path, kept):
    save(tmp_path / "data", ct_series())
    first = indexed(tmp_path)
    (index,) = (tmp_path / "index").iterdir()
    index.write_bytes(index.read_bytes()[:kept])
    assert indexed(tmp_path) == first


def test_the_index_is_private_and_forgets_deleted_scans(tmp_path):
    (path,) = save(tmp_path / "data", [radiograph(PatientID="DELETED-FILE")])
    save(tmp_path / "old", [radiograph(PatientID="DELETED-FOLDER")])
    indexed(tmp_path), indexed(tmp_path, "old")
    assert all(b"DELETED" in each.read_bytes() for each in (tmp_path / "index").iterdir())
    path.unlink()
    shutil.rmtree(tmp_path / "old")
    indexed(tmp_path)
    (index,) = (tmp_path / "index").iterdir()
    assert b"DELETED" not in index.read_bytes()
    assert index.stat().st_mode & 0o777 == 0o600


def test_a_digest_follows_content_and_options_but_not_the_folder(tmp_path):
    def digest(name, **options):
        return content_digest(inventory(tmp_path / name, **options).cases[0])

    series = ct_series()
    save(tmp_path / "a", series)
    save(tmp_path / "b", series, "renamed")
    assert digest("a") == digest("b")
    series[7].PixelData = (chest()[7] + 1025).tobytes()
    save(tmp_path / "a", series)
    assert digest("a") != digest("b")
    Image.fromarray(ramp()).save(tmp_path / "c.png")
    assert digest("c.png", hu_offset=1024) != digest("c.png", hu_offset=0)


def test_loading_stays_only_a_few_cases_ahead(tmp_path):
    Image.fromarray(ramp()).save(tmp_path / "a.png")
    cases = iter(inventory(tmp_path).cases * 1000)
    next(load_cases(cases, Preprocessing(modality="xray")))
    assert 1000 - len(list(cases)) <= 5 * worker_count()


def test_plain_images_import_no_heavy_library(tmp_path):
    Image.fromarray(ramp()).save(tmp_path / "a.png")
    code = f"""
import sys
from pathlib import Path
from shared.imaging import decoding, discovery, loading, worker
(case,) = discovery.find_cases(Path({str(tmp_path)!r}), discovery.ReadOptions()).cases
decoding.decode(case.files, case.source, loading.Preprocessing(modality="xray"))
print(sorted({{"torch", "pydicom", "nibabel"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
