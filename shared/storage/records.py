"""The small JSON documents in a site's folder."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from shared.errors import Refusal
from shared.schema import Record
from shared.storage.files import write_file

Kind = TypeVar("Kind", bound=Record)


def load_record(path: Path, kind: type[Kind]) -> Kind:
    """An absent file reads as the defaults. A damaged one never does."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return kind()
    except ValidationError:
        raise Refusal(
            f"{path} is damaged, or was written by a later cp3net. "
            "Restore it from a backup, or upgrade."
        ) from None


def save_record(path: Path, record: Record, *, public: bool = False) -> None:
    write_file(path, record.model_dump_json(indent=2) + "\n", public=public)


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
