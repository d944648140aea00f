"""Finds the scan that a sheet means by a file name, however much of the path it gives."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from shared.imaging.cases import FileEntry

_EXTENSION = re.compile(r"\.(?:nii\.gz|[a-z][a-z0-9]{1,4})$")


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _endings(path: str) -> Iterator[str]:
    """`a/b/c`, `b/c`, `c`."""
    while path:
        yield path
        path = path.partition("/")[2]


class FileFinder:
    def __init__(self, entries: list[FileEntry], folder: Path, sheet_folder: Path) -> None:
        self._exact = {entry.file: entry for entry in entries}
        self._folder = folder.absolute().as_posix()
        self._sheet_folder = sheet_folder.absolute().as_posix()

    def find(self, written: str) -> list[FileEntry]:
        if written in self._exact:
            return [self._exact[written]]
        name = posixpath.normpath(written.replace("\\", "/"))
        beside_sheet = posixpath.join(self._sheet_folder, name)
        for relative in (name, posixpath.relpath(beside_sheet, self._folder)):
            if relative in self._exact:
                return [self._exact[relative]]
        whole, partial = self._loose
        key = _folded(name)
        if found := whole.get(key) or partial.get(key):
            return found
        # `train/1.png` must not label `1.png` in the folder `test`.
        if os.path.isfile(beside_sheet) and not os.path.isabs(name):  # noqa: PTH113, PTH117
            return []
        return next((whole[end] for end in _endings(key.lstrip("/")) if end in whole), [])

    @cached_property
    def _loose(self) -> tuple[dict[str, list[FileEntry]], dict[str, list[FileEntry]]]:
        """Files by their whole path or a folder's in any letter case, and by its endings."""
        whole: dict[str, list[FileEntry]] = defaultdict(list)
        partial: dict[str, list[FileEntry]] = defaultdict(list)
        for entry in self._exact.values():
            path = _folded(entry.file)
            names = {path, _EXTENSION.sub("", path)}
            # A study, unlike a plain image, also goes by the folders that hold it.
            while entry.case not in ("", entry.file) and (path := posixpath.dirname(path)):
                names.add(path)
            for name in names:
                whole[name].append(entry)
                for ending in _endings(name.partition("/")[2]):
                    partial[ending].append(entry)
        return whole, partial
