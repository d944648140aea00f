"""Plant a marker wherever a patient or a machine can be named, and look for it in what leaves."""

import base64
import csv
import json
import os
import socket
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from shared.demo.phantoms import plan_site
from tests.bundles import members_of

MARKER, DIGITS = "Zqmarker", "9081726354"
TEXT_TAGS = """PatientName PatientID OtherPatientNames PatientAddress PatientComments StudyID
AccessionNumber InstitutionName StationName ReferringPhysicianName OperatorsName StudyDescription
SeriesDescription ProtocolName Manufacturer ManufacturerModelName DeviceSerialNumber
ConvolutionKernel ImageComments"""
UID_TAGS = "StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID SOPInstanceUID"


def write_dicom(phantom, folder):
    for index, image in enumerate(phantom.datasets()):
        for tag in TEXT_TAGS.split():
            setattr(image, tag, f"{MARKER}{phantom.number}")
        for kind, tag in enumerate(UID_TAGS.split()):
            instance = index if tag == "SOPInstanceUID" else 0
            setattr(image, tag, f"2.25.{DIGITS}.{phantom.number}.{kind}.{instance}")
        image.private_block(0x0011, MARKER, create=True).add_new(1, "LO", MARKER)
        image.save_as(folder / f"{MARKER}-{index}.dcm", enforce_file_format=True)
    return {"study": image.StudyInstanceUID}


def write_png(phantom, folder):
    path, text = folder / f"{MARKER}.png", PngImagePlugin.PngInfo()
    text.add_text("Patient", MARKER)
    Image.fromarray(phantom.telling_slice()).save(path, pnginfo=text)
    return {"file": f"{folder.name}/{path.name}"}


@pytest.fixture
def marked_site(tmp_path, monkeypatch):
    """Return a function that writes scans and gives the arguments that train on them."""
    root = tmp_path / MARKER
    data = root / f"{MARKER} scans"
    data.mkdir(parents=True)
    monkeypatch.chdir(root)
    for name in ("USER", "LOGNAME", "USERNAME", "HOSTNAME"):
        monkeypatch.setenv(name, MARKER)
    monkeypatch.setenv("HOME", str(root))
    monkeypatch.setenv("SOURCE_SITE_HOME", str(root / "site"))
    monkeypatch.setattr(socket, "gethostname", lambda: MARKER)
    monkeypatch.setattr("platform.node", lambda: MARKER)
    monkeypatch.setattr(os, "getlogin", lambda: MARKER)

    def write(write_scan, studies):
        rows = []
        for phantom in plan_site(scanner="a", studies=studies, seed=0, slices=12, size=64):
            name = f"{MARKER}{phantom.number}"
            (data / name).mkdir()
            facts = {"label": phantom.label, "patient": name, f"{MARKER} notes": MARKER}
            rows.append(write_scan(phantom, data / name) | facts)
        (data / f"{MARKER} broken.png").write_bytes(b"\x89PNG\r\n\x1a\n" + MARKER.encode())
        with (root / f"{MARKER}.csv").open("w", newline="") as file:
            sheet = csv.DictWriter(file, rows[0])
            sheet.writeheader()
            sheet.writerows(rows)
        options = ["--modality", "ct", "--backbone", "tiny", "--steps", "2"]
        return ["train", "--data", data, "--labels", f"{MARKER}.csv", *options]

    return write


def holds_marker(content):
    spellings = [
        text.lower().encode(encoding)
        for text in (MARKER, DIGITS)
        for encoding in ("utf-8", "utf-16-le", "utf-32-le")
    ]
    return any(spelling in content.lower() for spelling in spellings)


def all_that_leaves():
    bundle, key = Path(f"{MARKER}.pt").read_bytes(), Path(f"{MARKER}.pub").read_bytes()
    payload = json.loads(members_of(bundle)["model.sig"])["dsseEnvelope"]["payload"]
    der = b"".join(key.splitlines()[1:-1])
    return bundle + key + base64.b64decode(payload) + base64.b64decode(der)


@pytest.mark.parametrize("write_scan", [write_dicom, write_png])
def test_no_marker_is_in_the_bundle_or_the_key_unless_the_signer_types_it(
    cli, marked_site, write_scan
):
    trained = cli("source-site", *marked_site(write_scan, studies=24))
    assert trained.returncode == 0, trained.stderr
    assert cli("source-site", "export", "--out", f"{MARKER}.pt").returncode == 0
    assert holds_marker(next(Path("site").glob("runs/*/run.json")).read_bytes())
    assert b"aggregate.mean" in all_that_leaves()
    assert not holds_marker(all_that_leaves())

    cli("source-site", "export", "--out", f"{MARKER}.pt", "--population", MARKER)
    assert holds_marker(all_that_leaves())


@pytest.mark.parametrize(
    ("command", "library_call"),
    [("train", "torch.Tensor.backward"), ("export", "safetensors.numpy.load")],
)
def test_a_traceback_holds_no_marker_whatever_a_library_says(
    cli, marked_site, monkeypatch, command, library_call
):
    def fail(*arguments, **options):
        raise RuntimeError(f"cannot read {MARKER}") from KeyError(DIGITS)

    training = marked_site(write_png, studies=8)
    if command == "export":
        cli("source-site", *training)
    monkeypatch.setattr(library_call, fail)
    result = cli("source-site", *(training if command == "train" else ["export"]))
    report = result.stderr[result.stderr.index("Error: an unexpected RuntimeError") :]
    assert result.returncode == 1 and ".py:" in report
    assert not holds_marker(report.encode())
