"""The public keys that a site knows: its own, and those that it has pinned. None is forgotten."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal

from shared.errors import Refusal, WrongUsage
from shared.keys.public import PublicKey
from shared.schema import Record
from shared.storage import ledger
from shared.storage.home import Home
from shared.storage.records import load_record, now, save_record

_SHORTEST_PREFIX = 8


class Revocation(Record):
    time: str
    reason: str


class Key(Record):
    pem: str
    use: Literal["signing", "retired", "pinned"]
    """One of a site's own keys signs. A retired one still vouches for what it signed."""
    name: str = ""
    added: str
    revoked: Revocation | None = None

    @cached_property
    def public(self) -> PublicKey:
        return PublicKey.from_pem(self.pem.encode())

    @property
    def fingerprint(self) -> str:
        return self.public.fingerprint

    @property
    def own(self) -> bool:
        return self.use != "pinned"


class _Keyring(Record):
    format_version: Literal[1] = 1
    keys: tuple[Key, ...] = ()


def known_keys(home: Home) -> dict[str, Key]:
    """By fingerprint, oldest first, revoked ones too."""
    return {key.fingerprint: key for key in load_record(_file(home), _Keyring).keys}


@contextmanager
def changing_keys(home: Home) -> Iterator[dict[str, Key]]:
    """Yield the keys to edit. They are saved if the block ends without an error."""
    with home.locked("keys"):
        keys = known_keys(home)
        before = dict(keys)
        yield keys
        if keys != before:
            save_record(_file(home), _Keyring(keys=tuple(keys.values())))


def pin(
    home: Home, path: Path, fingerprint: str, *, name: str = "", reinstate: bool = False
) -> Key:
    """Trust the key in `path`, if it has the fingerprint that its owner gave by another channel."""
    public, given = PublicKey.read(path), hex_digits(fingerprint)
    if len(given) != len(public.fingerprint):
        raise WrongUsage(f"A fingerprint has 64 hex digits, not {len(given)}. Give all of it.")
    if given != public.fingerprint:
        raise Refusal(
            f"{path} has the fingerprint {public.fingerprint}, not {given}. Nothing was pinned. "
            "Check the fingerprint with the source site, and ask it for the key again."
        )
    with changing_keys(home) as keys:
        key = keys.get(given) or Key(pem=public.pem.decode(), use="pinned", added=now())
        if key.revoked and not reinstate:
            raise Refusal(
                f"{describe_revoked(key)} If that was a mistake, add --reinstate, which is logged."
            )
        if key.revoked:
            ledger.record(home, "overrode", check="revocation", key=given)
        elif given not in keys:
            ledger.record(home, "trusted", key=given, name=name)
        keys[given] = key.model_copy(update={"revoked": None, "name": name or key.name})
    return keys[given]


def revoke(home: Home, which: str, reason: str = "not stated") -> Key:
    """Stop all that a key signed, and all adapted from that. `which` begins its fingerprint, or
    is its .pub file, which need not have been pinned."""
    with changing_keys(home) as keys:
        key = find_key(home, which)
        if not key.revoked:
            ledger.record(home, "revoked", key=key.fingerprint, reason=reason)
            use = "retired" if key.own else key.use
            revocation = Revocation(time=now(), reason=reason)
            key = key.model_copy(update={"use": use, "revoked": revocation})
            keys[key.fingerprint] = key
    return key


def describe_revoked(key: Key) -> str:
    when = f" on {key.revoked.time[:10]} (reason: {key.revoked.reason})" if key.revoked else ""
    return f"The key {key.fingerprint} was revoked here{when}."


def find_key(home: Home, which: str) -> Key:
    keys = known_keys(home)
    if Path(which).is_file():
        public = PublicKey.read(Path(which))
        unpinned = Key(pem=public.pem.decode(), use="pinned", added=now())
        return keys.get(public.fingerprint, unpinned)
    prefix = hex_digits(which)
    matches = [key for fingerprint, key in keys.items() if fingerprint.startswith(prefix)]
    if len(prefix) < _SHORTEST_PREFIX or len(matches) != 1:
        raise Refusal(
            f"{which} does not single out a key at this site. Give at least {_SHORTEST_PREFIX} "
            f"digits of a fingerprint from `{home.command} keys list`."
        )
    return matches[0]


def hex_digits(fingerprint: str) -> str:
    """People copy fingerprints in groups, with colons, and in either case."""
    digits = re.sub(r"^sha-?256|[\s:-]", "", fingerprint.strip().lower())
    if not re.fullmatch("[0-9a-f]+", digits):
        raise WrongUsage(f"{fingerprint!r} is not a fingerprint, which is made of 0-9 and a-f.")
    return digits


def _file(home: Home) -> Path:
    return home.folder("keys") / "keyring.json"
