"""The service folder: all that the network process may read. It is not in the site's home.

The site's account writes its top level, and `serve` writes only `state/`. Files are readable
by whoever may enter the folder, so that the two can be different accounts.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field

from shared.errors import Refusal
from shared.schema import Record
from shared.service.enrolment import Invitation
from shared.service.protocol import Offer
from shared.service.records import find_record
from shared.storage.home import Home
from shared.storage.records import load_record

NAME_PATTERN = r"^\w[\w .'-]{0,63}$"


class Setup(Record):
    format_version: Literal[1] = 1
    invitation: Invitation
    private: tuple[Path, ...]
    """The folders with the signing key and the scans, which `serve` must be unable to read."""


class Hospital(Record):
    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    key: str
    """Its node's public key, in PEM form."""
    fingerprint: str


class Roster(Record):
    format_version: Literal[1] = 1
    hospitals: tuple[Hospital, ...] = ()


@dataclass(frozen=True)
class ServiceFolder:
    root: Path

    @classmethod
    def open(cls) -> Self:
        """Open `SOURCE_SERVICE_HOME`, else the folder beside the site's home."""
        named = os.environ.get("SOURCE_SERVICE_HOME") or f"{Home.of('source').root}-service"
        folder = cls(Path(named).expanduser().absolute())
        folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.state.mkdir(mode=0o750, exist_ok=True)
        return folder

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def lock(self) -> Path:
        return self.state / "serve.lock"

    @property
    def setup_file(self) -> Path:
        return self.root / "setup.json"

    @property
    def roster_file(self) -> Path:
        return self.root / "hospitals.json"

    @property
    def offer_file(self) -> Path:
        return self.root / "offer.json"

    @property
    def certificate_file(self) -> Path:
        """The server's certificate and its TLS key, in one file so that they change together."""
        return self.root / "server.pem"

    def bundle_file(self, offer: Offer) -> Path:
        return self.root / f"{offer.publication}.pt"

    def setup(self) -> Setup:
        setup = find_record(self.setup_file, Setup)
        if setup is None:
            raise Refusal(
                f"The service in {self.root} has no certificate yet. "
                "Run `source-site certify --host NAME`, with the name that hospitals will reach."
            )
        return setup

    def hospitals(self) -> tuple[Hospital, ...]:
        return load_record(self.roster_file, Roster).hospitals

    def offer(self) -> Offer | None:
        return find_record(self.offer_file, Offer)
