"""The `[pacs]` settings. They say where a secret is, and never hold one."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from shared.schema import Record


class PacsOptions(Record):
    url: str | None = None
    """The DICOMweb root."""
    username: str | None = None
    password_file: Path | None = None
    token_file: Path | None = None
    ca_file: Path | None = None
    """The hospital's own certificate authority."""
    allow_http: bool = False
    """Whether scans and credentials may cross the network unencrypted."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    page_size: Annotated[int, Field(ge=1, le=10_000)] = 500
