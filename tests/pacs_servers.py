"""A real Orthanc, and a small DICOMweb server that misbehaves on request. Both on loopback."""

import io
import json
import os
import secrets
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
from pydicom.dataset import Dataset

from tests.support import require

DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def encoded(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def dicom_errors(path):
    """What dicom3tools' validator calls errors."""
    require(shutil.which("dciodvfy"), "dicom3tools is not installed")
    report = subprocess.run(["dciodvfy", path], capture_output=True, check=False)
    lines = report.stderr.decode(errors="replace").splitlines()
    assert lines, "dciodvfy always names the kind of object that it checked"
    return [line for line in lines if "Error" in line]


class Orthanc:
    def __init__(self, port, password):
        self.root, self.password = f"http://127.0.0.1:{port}", password
        self.url = f"{self.root}/dicom-web"

    def call(self, path, content=None):
        """Orthanc's own REST interface, which shares no code with DICOMweb."""
        with requests.Session() as session:
            session.trust_env, session.auth = False, ("research", self.password)
            method = "POST" if content else "GET"
            reply = session.request(method, self.root + path, data=content, timeout=30)
        reply.raise_for_status()
        return reply.json()

    def store(self, datasets):
        for dataset in datasets:
            self.call("/instances", encoded(dataset))

    def write_settings(self, home, extra=""):
        secret = home.root / "pacs-password"
        secret.write_text(self.password + "\n")
        secret.chmod(0o600)
        (home.root / "settings.toml").write_text(
            f'[pacs]\nurl = "{self.url}"\nusername = "research"\n'
            f'password_file = "pacs-password"\n{extra}'
        )


@contextmanager
def running_orthanc(folder):
    program = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
    require(program and DICOMWEB_PLUGIN.exists(), "orthanc and orthanc-dicomweb are not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    orthanc = Orthanc(port, secrets.token_hex(12))
    configuration = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "SyncStorageArea": False,
        "HttpPort": port,
        "HttpThreadsCount": 4,
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"research": orthanc.password},
        "Plugins": [str(DICOMWEB_PLUGIN)],
    }
    (folder / "orthanc.json").write_text(json.dumps(configuration))
    with (folder / "orthanc.log").open("w") as log:
        process = subprocess.Popen([program, folder / "orthanc.json"], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, (folder / "orthanc.log").read_text()
            with suppress(requests.ConnectionError):
                orthanc.call("/system")
                break
            time.sleep(0.1)
        yield orthanc
    finally:
        process.kill()
        process.wait()


class MockPacs(ThreadingHTTPServer):
    """Ignores every search condition. Its replies carry no length, so HTTP cannot see a cut."""

    def __init__(self, datasets, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/dicom-web"
        self.datasets = list(datasets)
        self.requests = []
        self.page_cap = 1000
        self.listing_cap = None
        self.ignores_offset = False
        self.statuses = []
        """Answers to give before the real ones."""
        self.cut_inside = set()
        """The instances in whose pixels a reply ends."""
        self.receipt = b"{}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self._reply(status, "application/dicom+json", self.server.receipt)

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        server.requests.append((address.path, self.headers.get("Authorization")))
        if server.statuses:
            return self._reply(server.statuses.pop(0), "text/plain", b"Doe^Jane")
        parts = address.path.split("/")[2:]
        keys = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
        named = dict(zip(keys, parts[1::2], strict=False))
        found = [d for d in server.datasets if all(d.get(k) == v for k, v in named.items())]
        if len(parts) % 2:
            return self._search(found, parts[-1], dict(parse_qsl(address.query)))
        body = b""
        for dataset in found:
            body += (
                b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + encoded(dataset) + b"\r\n"
            )
            if dataset.SOPInstanceUID in server.cut_inside:
                body = body[:-100]
                break
        else:
            body += b"--edge--\r\n"
        return self._reply(200, 'multipart/related; type="application/dicom"; boundary=edge', body)

    def _search(self, found, level, query):
        matches = {}
        for dataset in found:
            match = Dataset()
            fields = ["StudyInstanceUID", "AccessionNumber", "StudyDate"]
            if level == "instances":
                fields += ["SeriesInstanceUID", "SOPInstanceUID", "Modality"]
            match.update({field: dataset.get(field) for field in fields})
            match.ModalitiesInStudy = dataset.Modality
            match.NumberOfStudyRelatedInstances = sum(
                other.StudyInstanceUID == dataset.StudyInstanceUID for other in found
            )
            matches[match.get("SOPInstanceUID", match.StudyInstanceUID)] = match.to_json_dict()
        start = 0 if self.server.ignores_offset else int(query.get("offset", 0))
        size = min(int(query["limit"]), self.server.page_cap)
        page = list(matches.values())[: self.server.listing_cap][start : start + size]
        self._reply(200, "application/dicom+json", json.dumps(page).encode())

    def _reply(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        if status == 302:
            self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body)
