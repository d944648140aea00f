"""Listing a folder, and telling what each file is from its name and first bytes."""

import os
import stat
import warnings
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from shared.imaging.index import stamp_of
from shared.imaging.limits import reason_for
from shared.imaging.plain import open_image

Finding = dict[str, Any]
"""One of `skip`, `failure` or `kind`, with what is known of the file. It is stored as JSON."""

_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_NAMES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp")
_DICOM_NAMES = (".dcm", ".dicom", ".ima")
_NIFTI_NAMES = (".nii", ".nii.gz")
_BARE_DICOM_STARTS = (b"\x02\0", b"\x08\0", b"\0\x08")
_NOT_SCANS = {
    (".part", ".partial", ".crdownload", ".filepart"): "still being written",
    (".csv", ".tsv", ".xlsx", ".xls", ".ods"): "a sheet",
    (".pt", ".pub", ".safetensors"): "a model or a key",
    (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar"): "an archive: unpack it first",
    (".gif", ".webp", ".heic", ".jp2"): "an image format that is not read: save it as PNG",
    (".mha", ".mhd", ".nrrd", ".hdr"): "a volume format that is not read: save it as NIfTI",
}


class Listed(NamedTuple):
    name: str
    stamp: str = ""
    finding: Finding | None = None
    """Set where the file need not be opened."""


def walk(data: Path) -> Iterator[Listed]:
    """Links are followed, but no folder is entered twice."""
    if not data.is_dir():
        yield _listed(data.name, data)
        return
    entered = {data.resolve()}
    folders = deque([(data, "")])
    while folders:
        folder, prefix = folders.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
        except OSError as error:
            if not prefix:
                raise
            yield Listed(prefix, finding={"failure": reason_for(error)})
            continue
        for entry in entries:
            name = prefix + entry.name
            if entry.name.startswith((".", "~$", "@eaDir")):
                yield Listed(name, finding={"skip": "hidden"})
            elif not _is_folder(entry):
                yield _listed(name, entry)
            elif (real := Path(entry).resolve()) not in entered:
                entered.add(real)
                # A folder keeps its own name, rather than that of a link to it.
                (folders.append if entry.is_symlink() else folders.appendleft)((real, f"{name}/"))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _listed(name: str, file: Path | os.DirEntry[str]) -> Listed:
    lower = name.lower()
    for endings, reason in _NOT_SCANS.items():
        if lower.endswith(endings):
            return Listed(name, finding={"skip": reason})
    try:
        status = file.stat()
    except OSError as error:
        return Listed(name, finding={"failure": reason_for(error)})
    if not stat.S_ISREG(status.st_mode):
        return Listed(name, finding={"skip": "not an ordinary file"})
    return Listed(name, stamp_of(status))


def sniff(path: Path) -> Finding:
    """Content goes before the name. A file that is named as a scan but is none has failed."""
    name = path.name.lower()
    try:
        with path.open("rb", buffering=0) as file:
            start = file.read(132)
        if start[128:] == b"DICM":
            return {"kind": "dicom"}
        if start.startswith(_IMAGE_STARTS) or (start and name.endswith(".bmp")):
            with warnings.catch_warnings(action="ignore"), open_image(path) as image:
                return {"kind": "image", "size": image.size}
    except Exception as error:
        return {"failure": reason_for(error)}
    if start and name.endswith(_NIFTI_NAMES):
        return {"kind": "nifti"}
    # Without a preamble, DICOM opens with a low element of group 2 or 8.
    if start.startswith(_BARE_DICOM_STARTS) and len(start) > 128 and 0 in start[2:4]:
        return {"kind": "dicom"}
    if name.endswith(_IMAGE_NAMES + _DICOM_NAMES + _NIFTI_NAMES):
        what = "its content is not what its name says" if start else "the file is empty"
        return {"failure": f"{what}; export it again"}
    return {"skip": "not DICOM, NIfTI or an image"}
