"""The service's small JSON files, and the times in them."""

from datetime import UTC, datetime
from pathlib import Path

from shared.schema import Record
from shared.storage.records import Kind, load_record, save_record


def find_record(path: Path, kind: type[Kind]) -> Kind | None:
    return load_record(path, kind) if path.exists() else None


def share_record(path: Path, record: Record) -> None:
    """For another account or another site to read."""
    save_record(path, record, public=True)


def now() -> datetime:
    return datetime.now(UTC)


def spell_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "never"
