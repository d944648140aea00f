"""Shut this process, and all that it starts, out of every file that serving does not need.

Linux's Landlock does this without privileges, binds root too, and cannot be undone.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

import shared
import source_site

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 38
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_FIRST_VERSION_RIGHTS, _TRUNCATE = 2**13 - 1, 2**14
_VERSION_WITH_TRUNCATE = 3

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/dev/urandom", "/proc/stat"),
    *("/sys/devices/system/cpu", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/hosts"),
    *("/etc/ssl/openssl.cnf", "/etc/ssl/certs", "/etc/pki/tls/openssl.cnf", "/etc/crypto-policies"),
)


def confine(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """Does nothing without Landlock, so check the outcome. Call it before starting threads."""
    if sys.platform != "linux":
        return
    version = _libc().syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 1:
        return
    everything = _FIRST_VERSION_RIGHTS | (_TRUNCATE if version >= _VERSION_WITH_TRUNCATE else 0)
    ruleset = _checked(
        _libc().syscall(_CREATE_RULESET, struct.pack("Q", everything), ctypes.c_size_t(8), 0)
    )
    try:
        for path in (*map(Path, _SYSTEM), *_installation(), *readable):
            _allow(ruleset, path, _EXECUTE | _READ_FILE | _READ_FOLDER)
        for path in (Path(os.devnull), *writable):
            _allow(ruleset, path, everything & ~_EXECUTE)
        _checked(_libc().prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        _checked(_libc().syscall(_RESTRICT_SELF, ruleset, 0))
    finally:
        os.close(ruleset)


def can_read(folder: Path) -> bool:
    try:
        os.scandir(folder).close()
    except OSError:
        return False
    return True


def _installation() -> list[Path]:
    """Python and its packages, but not the checkout round them, where scans may lie."""
    libraries = [name for name in sys.path if name.endswith(("site-packages", "dist-packages"))]
    ours = [*shared.__path__, *source_site.__path__]
    return [Path(name) for name in (sys.prefix, sys.base_prefix, *libraries, *ours)]


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    try:
        if not path.is_dir():
            rights &= _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
        rule = struct.pack("=Qi", rights, descriptor)
        _checked(_libc().syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    finally:
        os.close(descriptor)


def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
