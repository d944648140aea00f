"""Sign a finished run. Only the bundle and its public key leave the site's folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from shared.bundle import store
from shared.bundle.card import Statements
from shared.bundle.claims import free_text, plain_words
from shared.bundle.manifest import Manifest
from shared.bundle.privacy import Leakage, Privacy
from shared.bundle.signed import Bundle
from shared.console.messages import note
from shared.console.quoting import quoted
from shared.errors import WrongUsage
from shared.keys.private import signing_key
from shared.storage import ledger
from shared.storage.home import Home
from shared.storage.settings import load_settings
from source_site.privacy.leakage import cleared_leakage
from source_site.privacy.spending import Spending, enter, spending
from source_site.runs import finished_run, lineage


@dataclass(frozen=True)
class Export:
    run: str
    bundle: Bundle
    path: Path
    key_path: Path
    leakage: Leakage
    """For a private run, this is not in the bundle."""
    spending: Spending | None


def export(
    run: str | None = None,
    out: Path = Path("bundle.pt"),
    *,
    intended_use: str | None = None,
    population: str | None = None,
    label_definitions: str | None = None,
    allow_leak: bool = False,
) -> Export:
    """Export a run, by default the newest. Statements not given come from the site's settings."""
    home, out = Home.of("source"), Path(out)
    if out.is_dir() or out.suffix.lower() == ".pub":
        raise WrongUsage(f"--out {out} cannot be the bundle. Name a file, such as bundle.pt.")
    given = {
        "intended_use": intended_use,
        "population": population,
        "label_definitions": label_definitions,
    }
    finished = finished_run(home, run)
    manifest = _with_statements(finished.manifest, load_settings(home).card, given)
    tensors, runs = finished.tensors(), lineage(home, finished.id)
    # First, so that a wrong passphrase is neither accounted nor logged as an export.
    signing_key(home)
    leakage, spent = cleared_leakage(home, runs, allow_leak), spending(home, runs)
    if spent is None:
        manifest = manifest.model_copy(update={"privacy": Privacy(leakage=leakage)})

    note(f"Exporting run {finished.id}. This is all the free text that leaves with it:")
    note("\n".join(quoted(free_text(manifest))))
    for finding in plain_words(manifest).values():
        note(finding)
    if spent:
        note(f"Not in the bundle: {leakage.describe()}")
    if leakage.overridden:
        ledger.record(home, "overrode leak", run=finished.id, leakage=leakage.model_dump())
    # Before signing, since a signed bundle can be published from the site's folder.
    enter(home, runs, exported=True)
    bundle = store.issue(home, manifest, tensors)
    # Logged first, so that no bundle is ever outside the folder without an entry.
    facts = {"model": bundle.identity, "sequence": bundle.manifest.sequence, "key": bundle.signer}
    if spent:
        facts |= {"total_epsilon": spent.epsilon, "clear_leak": leakage.is_clear}
    ledger.record(home, "exported", run=finished.id, **facts)
    key_path = out.with_suffix(".pub")
    store.write_output(home, out, bundle.content)
    store.write_output(home, key_path, bundle.key.pem, public=True)
    return Export(finished.id, bundle, out, key_path, leakage, spent)


def _with_statements(
    manifest: Manifest, usual: Statements, given: Mapping[str, str | None]
) -> Manifest:
    stated = {name: text.strip() for name, text in given.items() if text and text.strip()}
    try:
        statements = Statements.model_validate(usual.model_dump() | stated)
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0]).replace("_", "-")
        raise WrongUsage(f"--{option}: {fault['msg']}. Reword it.") from None
    card = manifest.card.model_copy(update={"statements": statements})
    return manifest.model_copy(update={"card": card})
