"""The target's models: loading, receiving, publishing, approving and going back.

Trust is checked at every load, and going back to an older release is always logged.
"""

from dataclasses import dataclass
from pathlib import Path

from shared.bundle import store
from shared.bundle.manifest import Manifest
from shared.bundle.signed import Bundle, short
from shared.bundle.trust import open_trusted
from shared.bundle.weights import Tensors
from shared.console.messages import note
from shared.errors import Refusal
from shared.keys.keyring import known_keys
from shared.storage import ledger
from shared.storage.home import Home
from target_site.register import Listing, Register, Release, changing_register, read_register

_SHORTEST_PREFIX = 6


class OlderBundle(Refusal):
    """A newer release of the same signer is already here."""


@dataclass(frozen=True)
class ListedModel:
    listing: Listing
    approved: bool
    revoked: bool


def load_model(home: Home, path: Path | None) -> Bundle:
    """Open a file, a kept model named by its identity or, with None, the approved model."""
    if path is None:
        approved = read_register(home).approved
        if approved is None:
            raise Refusal(
                "No model is approved at this site. Give --model FILE, "
                f"or run `{home.command} models approve FILE`."
            )
        return stored(home, approved.identity)
    bundle, objection = _admit(home, path)
    if objection:
        note(f"Note: {objection}")
    return bundle


def receive(home: Home, path: Path) -> Bundle:
    """As `load_model`, but refuse a release older than one already here, unless it was allowed."""
    bundle, objection = _admit(home, path)
    if objection:
        raise OlderBundle(
            f"{objection} Use the newer one, or allow this one, which is logged:\n"
            f"  {home.command} models allow {bundle.short_identity}"
        )
    return bundle


def stored(home: Home, identity: str) -> Bundle:
    path = store.kept_path(home, identity)
    bundle = open_trusted(home, path)
    if bundle.identity != identity:
        raise Refusal(f"{path} is not the model that was kept there. Load the original again.")
    return bundle


def publish(home: Home, manifest: Manifest, tensors: Tensors, out: Path | None) -> Bundle:
    """Sign a model that this site has made, keep it, log it and write it to `out`."""
    bundle = store.issue(home, manifest, tensors)
    with changing_register(home) as register:
        if bundle.identity not in register.models:
            parent = register.add(bundle).parent
            ledger.record(home, "adapted", model=bundle.identity, parent=parent)
    if out is not None:
        store.write_output(home, out, bundle.content)
    return bundle


def list_models(home: Home) -> list[ListedModel]:
    register, revoked = read_register(home), _revoked(home)
    return [
        ListedModel(
            listing,
            approved=listing == register.approved,
            revoked=not revoked.isdisjoint({listing.signer, listing.release.keys[0]}),
        )
        for listing in register.models.values()
    ]


def approve(home: Home, model: Path | str | None = None) -> Bundle:
    """Make a model, by default the last to arrive, the one that commands use without --model."""
    if model is None:
        model = next(reversed(read_register(home).models), None)
    if model is None:
        raise Refusal(f"There is no model here yet. Run `{home.command} adapt`, or name a file.")
    bundle, _ = _admit(home, Path(model))
    with changing_register(home) as register:
        listing, current = register.models[bundle.identity], register.approved
        if current and _newer(home, register, listing.release, among=[current]):
            raise OlderBundle(
                f"Model {bundle.short_identity} comes from an older release than the approved "
                f"{short(current.identity)}. To go back to it, which is logged, run:\n"
                f"  {home.command} models restore {bundle.short_identity}"
            )
        if listing != current:
            ledger.record(home, "approved", model=bundle.identity, replaces=_identity(current))
            register.approvals.append(bundle.identity)
    return bundle


def restore(home: Home, model: Path | str | None = None, reason: str = "not stated") -> Bundle:
    """Go back to `model`, by default the one approved before the present one."""
    named = None if model is None else _admit(home, Path(model))[0]
    with changing_register(home) as register:
        current = _identity(register.approved)
        if named is None and len(register.approvals) < 2:
            raise Refusal(
                f"No earlier model was approved here. Name one from `{home.command} models list`."
            )
        bundle = named or stored(home, register.approvals[-2])
        if bundle.identity != current:
            ledger.record(home, "restored", model=bundle.identity, replaces=current, reason=reason)
            if named:
                register.approvals.append(bundle.identity)
            else:
                register.approvals.pop()
    return bundle


def allow(home: Home, model: Path | str, reason: str = "not stated") -> Bundle:
    """Let an older release be adapted, until a still newer one arrives."""
    bundle, _ = _admit(home, Path(model))
    with changing_register(home) as register:
        release = register.models[bundle.identity].release
        if newest := _newer(home, register, release):
            facts = {"model": release.identity, "newer": newest.identity, "reason": reason}
            ledger.record(home, "overrode", check="rollback", **facts)
            register.allowed[release.identity] = newest.identity
    return bundle


def _admit(home: Home, path: Path) -> tuple[Bundle, str | None]:
    """Verify, keep and log a model. Also say, if so, that it is older than one already here."""
    bundle = open_trusted(home, _locate(home, path))
    store.keep(home, bundle)
    with changing_register(home) as register:
        listing = register.models.get(bundle.identity)
        if listing is None or listing.signer != bundle.signer:
            listing = register.add(bundle)
            facts = {"signer": bundle.signer, "sequence": bundle.manifest.sequence}
            ledger.record(home, "received", model=bundle.identity, **facts)
        release = listing.release
        newest = _newer(home, register, release)
    if newest is None or register.allowed.get(release.identity) == newest.identity:
        return bundle, None
    return bundle, (
        f"{path} {'comes from' if listing.parent else 'is'} release {release.sequence} of its "
        f"source, older than release {newest.sequence} (model {short(newest.identity)}), "
        "which this site already has."
    )


def _locate(home: Home, path: Path) -> Path:
    prefix = str(path).lower()
    if path.exists() or len(prefix) < _SHORTEST_PREFIX:
        return path
    matches = [identity for identity in read_register(home).models if identity.startswith(prefix)]
    return store.kept_path(home, matches[0]) if len(matches) == 1 else path


def _newer(
    home: Home, register: Register, release: Release, among: list[Listing] | None = None
) -> Release | None:
    """The newest release that supersedes this one. A revoked key's releases supersede nothing."""
    revoked = _revoked(home)
    others = (model.release for model in among or register.models.values())
    newer = [it for it in others if release.is_older_than(it) and it.keys[0] not in revoked]
    return max(newer, key=lambda it: it.sequence, default=None)


def _revoked(home: Home) -> set[str]:
    return {fingerprint for fingerprint, key in known_keys(home).items() if key.revoked}


def _identity(listing: Listing | None) -> str | None:
    return listing.identity if listing else None
