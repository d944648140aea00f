"""One way to the PACS. No error or log line holds a credential, a URL's query or a reply's text."""

import ipaddress
import logging
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from xml.etree.ElementTree import ParseError

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom.errors import InvalidDicomError

from shared.errors import Refusal
from shared.pacs.options import PacsOptions
from shared.pacs.replies import CutOff, demand_whole_reply
from shared.storage.home import Home
from shared.storage.settings import SETTINGS_FILE, load_settings
from shared.storage.text import read_text

PAUSES_BEFORE_RETRY = (1.0, 4.0)

_IN_SETTINGS = "under [pacs] in the settings"
_BUSY = {408, 429, 500, 502, 503, 504}
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, EOFError)

Reply = TypeVar("Reply")


class RequestFailed(Refusal):
    """One request failed, though others may work."""


@dataclass(frozen=True)
class Pacs:
    client: DICOMwebClient
    host: str
    options: PacsOptions

    def ask(self, request: Callable[[], Reply]) -> Reply:
        """Run a request that is safe to repeat, and repeat it after a passing fault."""
        pauses = iter(PAUSES_BEFORE_RETRY)
        while True:
            try:
                # pydicom's warnings quote the values of tags.
                with warnings.catch_warnings(action="ignore"):
                    return request()
            except (
                requests.RequestException,
                CutOff,
                InvalidDicomError,
                ParseError,
                *_UNREADABLE,
            ) as error:
                refusal, may_pass = self._explain(error)
            if not may_pass or (pause := next(pauses, None)) is None:
                raise refusal
            time.sleep(pause)

    def _explain(self, error: Exception) -> tuple[Refusal, bool]:
        pacs = f"The PACS at {self.host}"
        match error:
            case requests.exceptions.SSLError():
                return Refusal(
                    f"{pacs} could not be verified over TLS. Check that it serves HTTPS under that "
                    f"name, and set its certificate authority as ca_file {_IN_SETTINGS}."
                ), False
            case requests.TooManyRedirects():
                return Refusal(f"{pacs} redirects elsewhere. Give its final address."), False
            case requests.HTTPError(response=requests.Response(status_code=401)):
                return Refusal(
                    f"{pacs} did not accept the credentials. Set username and password_file, or "
                    f"token_file, {_IN_SETTINGS}; they are sent only to the url set there."
                ), False
            case requests.HTTPError(response=requests.Response(status_code=code)):
                advice = {
                    403: "This account is not allowed to do that.",
                    404: "Check that the address is its DICOMweb root, such as /dicom-web.",
                }.get(code, "Its own log may say why.")
                return RequestFailed(f"{pacs} answered HTTP {code}. {advice}"), code in _BUSY
            case CutOff() | requests.exceptions.ChunkedEncodingError():
                return RequestFailed(f"{pacs} cut its reply off."), True
            case requests.ReadTimeout():
                return RequestFailed(
                    f"{pacs} did not answer in time. Raise timeout_seconds {_IN_SETTINGS}."
                ), True
            case requests.ConnectionError():
                return Refusal(
                    f"{pacs} cannot be reached, or dropped the connection. "
                    "Check the address and the network, and run the command again."
                ), True
        return RequestFailed(f"{pacs} sent a reply that is cut off or is not DICOMweb."), True


def connect(home: Home, url: str | None = None) -> Pacs:
    """Check the address and read the credentials. Nothing is sent yet."""
    options = load_settings(home).pacs
    address = (url or options.url or "").rstrip("/")
    if not address:
        raise Refusal(
            'No PACS is set. Add url = "https://pacs.example/dicom-web" under [pacs] in '
            f"{home.root / SETTINGS_FILE}."
        )
    host = _checked_host(address, options)
    session = requests.Session()
    # A proxy or .netrc meant for the internet must not see scans; nor may a redirect take them.
    session.trust_env, session.max_redirects = False, 0
    if options.ca_file:
        if not options.ca_file.exists():
            raise Refusal(f"There is no file {options.ca_file}. Correct ca_file {_IN_SETTINGS}.")
        session.verify = str(options.ca_file)
    if options.url is None or urlsplit(options.url)[:2] == urlsplit(address)[:2]:
        _authenticate(session, options)
    for library in ("dicomweb_client", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    client = DICOMwebClient(
        address,
        session,
        callback=demand_whole_reply,
        permissive_uid=True,
        timeout=(min(10, options.timeout_seconds), options.timeout_seconds),
    )
    client.set_http_retry_params(retry=False)
    return Pacs(client, host, options)


def _checked_host(address: str, options: PacsOptions) -> str:
    if "@" in address or "?" in address:
        raise Refusal(
            "The PACS address must hold no credentials and no query. "
            f"Set username and password_file, or token_file, {_IN_SETTINGS}."
        )
    try:
        parts = urlsplit(address)
        valid = address.startswith(("http://", "https://")) and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise Refusal("The PACS address is not a URL such as https://pacs.example/dicom-web.")
    if parts.scheme == "http" and not options.allow_http and not _is_loopback(str(parts.hostname)):
        raise Refusal(
            f"Scans and credentials would cross the network to {parts.netloc} unencrypted. "
            f"Use https, or set allow_http = true {_IN_SETTINGS}."
        )
    return parts.netloc


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _authenticate(session: requests.Session, options: PacsOptions) -> None:
    if token := _secret("CP3NET_PACS_TOKEN", options.token_file):
        session.headers["Authorization"] = f"Bearer {token}"
        return
    username = os.environ.get("CP3NET_PACS_USERNAME") or options.username
    password = _secret("CP3NET_PACS_PASSWORD", options.password_file)
    if bool(username) != bool(password):
        raise Refusal(
            f"The PACS login is incomplete. Set both username and password_file {_IN_SETTINGS}, "
            "or CP3NET_PACS_USERNAME and CP3NET_PACS_PASSWORD in the environment."
        )
    if username:
        session.auth = requests.auth.HTTPBasicAuth(username.encode(), password.encode())


def _secret(variable: str, file: Path | None) -> str:
    if variable in os.environ or file is None:
        return os.environ.get(variable, "")
    if os.name == "posix" and file.stat().st_mode & 0o007:
        raise Refusal(f"Every user of this machine can read {file}. Run: chmod 600 {file}")
    return read_text(file).strip("\r\n")
