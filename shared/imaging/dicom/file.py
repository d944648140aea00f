"""Opening DICOM, with or without a preamble or file meta, and inflating only within the limit."""

import io
import zlib
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydicom import uid
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from shared.imaging.limits import check_unpacked

_PIXEL_DATA = 0x7FE00010
_ITEM = b"\xfe\xff\x00\xe0"
_ABSURD = 1e15
_MOST_REMEMBERED = 4096
_texts: dict[object, str] = {}


@dataclass(frozen=True)
class Opened:
    dataset: Dataset
    meta: Dataset
    syntax: uid.UID
    pixels: tuple[int, int] | None
    """The offset and length of the pixel data, if the reading stopped there."""

    def for_decoding(self) -> Dataset:
        self.dataset.file_meta = FileMetaDataset()
        self.dataset.file_meta.TransferSyntaxUID = self.syntax
        return self.dataset


def open_header(path: Path, tags: Set[int] | None = None) -> Opened:
    return _open(path, tags, stop_at_pixels=True)


def open_whole(path: Path) -> Dataset:
    return _open(path, None, stop_at_pixels=False).for_decoding()


def _open(path: Path, tags: Set[int] | None, *, stop_at_pixels: bool) -> Opened:
    pixels = None

    def at_pixels(tag: int, _vr: str | None, length: int) -> bool:
        nonlocal pixels
        # A tag's own comparison is slow, and this runs for every element.
        if int(tag) != _PIXEL_DATA:
            return False
        pixels = body.tell(), length
        return True

    with path.open("rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
        syntax = text(meta, "TransferSyntaxUID")
        if not syntax and file.peek(2)[:2] == b"\x00\x08":
            syntax = uid.ExplicitVRBigEndian
        body = _inflate(file) if syntax == uid.DeflatedExplicitVRLittleEndian else file
        dataset = read_dataset(
            body,
            is_implicit_VR=syntax == uid.ImplicitVRLittleEndian,
            is_little_endian=syntax != uid.ExplicitVRBigEndian,
            stop_when=at_pixels if stop_at_pixels else None,
            specific_tags=tags,  # type: ignore[arg-type]
        )
    return Opened(dataset, meta, uid.UID(syntax or uid.ExplicitVRLittleEndian), pixels)


def ends_within_fragments(path: Path, start: int) -> bool:
    """Whether a file stops before the end of the compressed pixel data that begins at `start`."""
    with path.open("rb") as file:
        file.seek(start)
        while (head := file.read(8)).startswith(_ITEM):
            file.seek(int.from_bytes(head[4:], "little"), io.SEEK_CUR)
    return len(head) < 8


def _inflate(file: BinaryIO) -> BinaryIO:
    """Count before keeping anything, so that a bomb costs no memory."""
    start, size = file.tell(), 0
    counter = zlib.decompressobj(-zlib.MAX_WBITS)
    while chunk := file.read(1 << 14):
        size += len(counter.decompress(chunk))
        check_unpacked(size)
    file.seek(start)
    return io.BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read()))


def text(dataset: Dataset, keyword: str) -> str:
    """An element's values joined by backslashes; empty if it is absent or malformed.

    Conversions are remembered, since the files of a series repeat nearly every value.
    """
    tag = keyword_dict[keyword]
    element = dataset.get_item(tag)
    if element is None:
        return ""
    if not isinstance(element, RawDataElement):
        return _joined(element.value)
    key = (
        tag,
        element.VR,
        element.value,
        element.is_little_endian,
        *dataset.original_character_set,
    )
    if key not in _texts:
        if len(_texts) >= _MOST_REMEMBERED:
            _texts.clear()
        try:
            _texts[key] = _joined(dataset[tag].value)
        except Exception:
            return ""
    return _texts[key]


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        values = [float(part) for part in text(dataset, keyword).split("\\")]
    except ValueError:
        return []
    return values if all(abs(value) < _ABSURD for value in values) else []


def number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)


def item(dataset: Dataset, keyword: str) -> Dataset | None:
    """The first item of a sequence."""
    tag = keyword_dict[keyword]
    items = dataset[tag].value if tag in dataset else None
    return items[0] if items and isinstance(items[0], Dataset) else None


def _joined(value: object) -> str:
    parts = value if isinstance(value, MultiValue | list) else [value]
    return "\\".join("" if part is None else str(part).strip() for part in parts)
