"""Text files that people write: sheets, lists and settings."""

from pathlib import Path

from charset_normalizer import from_bytes

from shared.errors import Refusal


def read_text(path: Path) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    readings = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=10)
    # The library's own ranking can put a garbled cp1252 reading above valid Unicode.
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None:
        raise Refusal(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(text)
