"""Where a passphrase comes from, and how it becomes a key."""

import os
import sys
import unicodedata

import typer
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from shared.errors import Refusal, WrongUsage
from shared.storage.home import Home


def variable(home: Home) -> str:
    return f"{home.role.upper()}_SITE_PASSPHRASE"


def from_environment(home: Home) -> str | None:
    return os.environ.get(variable(home)) or None


def ask(home: Home, *, new: bool = False) -> str:
    """Take it from the environment, else from the terminal. A script never hangs here."""
    if passphrase := from_environment(home):
        return passphrase
    if not sys.stdin.isatty():
        raise Refusal(
            "This site's signing key needs a passphrase. "
            f"Set {variable(home)}, or run the command in a terminal."
        )
    return _prompt(new=new)


def read_new() -> str:
    passphrase = _prompt(new=True) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    if not passphrase:
        raise WrongUsage("No passphrase was given. Type one in a terminal, or pipe it in.")
    return passphrase


def stretch(passphrase: str, fingerprint: str) -> bytes:
    """PKCS #8's own 2,048 rounds of PBKDF2 would make guessing cheap."""
    scrypt = Scrypt(salt=bytes.fromhex(fingerprint), length=32, n=2**17, r=8, p=1)
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
    return scrypt.derive(typed).hex().encode()


def _prompt(*, new: bool) -> str:
    prompt = "New passphrase" if new else "Passphrase of the signing key"
    return str(typer.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True))
