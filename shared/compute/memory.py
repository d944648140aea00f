"""Keeps glibc from handing each layer's output back, only to fault it in again for the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_USUAL = {_M_TRIM_THRESHOLD: 256 << 20, _M_MMAP_THRESHOLD: 32 << 20, _M_MMAP_MAX: 65536}


def reuse_small_blocks() -> None:
    _set(_USUAL)


@contextmanager
def reusing_all_blocks() -> Iterator[None]:
    """For training a backbone, which takes and frees gigabytes at every step."""
    _set({_M_TRIM_THRESHOLD: -1, _M_MMAP_MAX: 0})
    try:
        yield
    finally:
        _set(_USUAL)


def _set(settings: dict[int, int]) -> None:
    if platform.libc_ver()[0] == "glibc":
        for name, value in settings.items():
            ctypes.CDLL(None).mallopt(name, value)
