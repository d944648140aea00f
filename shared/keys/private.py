"""The site's signing key: made on first use, kept in its folder, under a passphrase if wanted."""

from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from shared.errors import Refusal
from shared.keys import passphrases
from shared.keys.keyring import Key, changing_keys
from shared.keys.public import PublicKey
from shared.storage import ledger
from shared.storage.files import write_file
from shared.storage.home import Home
from shared.storage.records import now

PrivateKey = ec.EllipticCurvePrivateKey


def own_key(home: Home) -> Key:
    """The public half of the signing key. A new key takes the environment's passphrase."""
    with changing_keys(home) as keys:
        return _signing(keys) or _make(home, keys, _passphrase_for_new_key(home, keys))


def signing_key(home: Home) -> PrivateKey:
    """Unlock the signing key. Long jobs call this first, so as not to fail at their end."""
    key = own_key(home)
    return _unlock_once(home, key) if is_protected(home, key) else _unlock(home, key, None)


def is_protected(home: Home, key: Key) -> bool:
    return _file(home, key).exists() and b"ENCRYPTED" in _file(home, key).read_bytes()


def protect(home: Home, passphrase: str | None) -> Key:
    """Set, change or, with None, remove the signing key's passphrase."""
    private = signing_key(home)
    with changing_keys(home) as keys:
        key = keys[PublicKey(private.public_key()).fingerprint]
        _store(home, key, private, passphrase)
        ledger.record(home, "protected", key=key.fingerprint, passphrase=bool(passphrase))
    return key


def rotate(home: Home) -> Key:
    """Sign with a new key from now on, and destroy the private half of the earlier ones."""
    with changing_keys(home) as keys:
        passphrase = _passphrase_for_new_key(home, keys)
        if old := _signing(keys):
            if is_protected(home, old):
                # A slip of the finger must not become the new key's passphrase.
                _unlock(home, old, passphrase)
            keys[old.fingerprint] = old.model_copy(update={"use": "retired"})
        earlier = [key for key in keys.values() if key.own]
        new = _make(home, keys, passphrase)
    for key in earlier:
        _file(home, key).unlink(missing_ok=True)
    return new


def _signing(keys: dict[str, Key]) -> Key | None:
    return next((key for key in keys.values() if key.use == "signing"), None)


def _passphrase_for_new_key(home: Home, keys: dict[str, Key]) -> str | None:
    """A protected key is never followed by an unprotected one."""
    own = [key for key in keys.values() if key.own]
    if own and is_protected(home, own[-1]):
        return passphrases.ask(home, new=own[-1].use != "signing")
    return passphrases.from_environment(home)


def _make(home: Home, keys: dict[str, Key], passphrase: str | None) -> Key:
    private = ec.generate_private_key(ec.SECP256R1())
    key = Key(pem=PublicKey(private.public_key()).pem.decode(), use="signing", added=now())
    _store(home, key, private, passphrase)
    event = "rotated" if any(known.own for known in keys.values()) else "made key"
    ledger.record(home, event, key=key.fingerprint, passphrase=bool(passphrase))
    keys[key.fingerprint] = key
    return key


def _store(home: Home, key: Key, private: PrivateKey, passphrase: str | None) -> None:
    pem = private.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(passphrases.stretch(passphrase, key.fingerprint))
        if passphrase
        else serialization.NoEncryption(),
    )
    write_file(_file(home, key), pem)


@cache
def _unlock_once(home: Home, key: Key) -> PrivateKey:
    return _unlock(home, key, passphrases.ask(home))


def _unlock(home: Home, key: Key, passphrase: str | None) -> PrivateKey:
    path = _file(home, key)
    try:
        password = passphrases.stretch(passphrase, key.fingerprint) if passphrase else None
        private = serialization.load_pem_private_key(path.read_bytes(), password)
    except (FileNotFoundError, ValueError, TypeError):
        private = None
    if isinstance(private, PrivateKey) and private.public_key() == key.public.point:
        return private
    cause = "The passphrase does not open" if passphrase else "There is no usable key in"
    raise Refusal(
        f"{cause} {path}. If it is lost for good, delete that file and run "
        f"`{home.command} keys rotate`. What the old key signed stays valid."
    )


def _file(home: Home, key: Key) -> Path:
    return home.folder("keys") / f"{key.fingerprint}.pem"
