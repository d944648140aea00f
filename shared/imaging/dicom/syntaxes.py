"""The transfer syntaxes that cannot be decoded here, named before anything is tried."""

from functools import cache
from importlib.util import find_spec

_ROOT = "1.2.840.10008.1.2"
_READABLE = {
    *(_ROOT + suffix for suffix in ("", ".1", ".1.99", ".2", ".5")),
    *(f"{_ROOT}.4.{number}" for number in (50, 51, 57, 70, 80, 81, 90, 91)),
}


@cache
def syntax_problem(syntax: str, bits: int) -> str:
    if syntax == f"{_ROOT}.4.51" and bits > 8 and not find_spec("libjpeg"):
        return (
            "12-bit JPEG needs the optional decoder pylibjpeg-libjpeg (GPL-3.0): "
            "pip install 'cp3net[jpeg12]'"
        )
    if syntax in _READABLE:
        return ""
    from pydicom import config, uid

    known = uid.UID(syntax, validation_mode=config.IGNORE)
    state = "retired" if known.name != syntax and known.is_retired else "not supported"
    return f"transfer syntax {known.name} ({syntax}) is {state}; export it uncompressed"
