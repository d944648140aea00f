"""Test a run for leakage once, and stop the export of a model that clearly leaks."""

from typing import Literal

from shared.bundle.privacy import CLEAR_LEAK_AUC, Leakage
from shared.console.messages import note
from shared.errors import Refusal
from shared.schema import Record
from shared.storage import ledger
from shared.storage.home import Home
from shared.storage.records import load_record, save_record
from source_site.runs import Run, finished_run

_MOST_EPSILON_TO_RELY_ON = 10


class _Measured(Record):
    format_version: Literal[1] = 1
    of: tuple[str, ...] = ()
    """The hashes of the weights and the evidence."""
    leakage: Leakage | None = None


def measure_leakage(home: Home, run: Run) -> Leakage:
    record, path = run.record, run.folder / "leakage.json"
    if record.evidence is None:
        return Leakage(too_few_patients=True)
    with home.locked(f"run-{run.id}"):
        kept, subject = load_record(path, _Measured), (record.weights, record.evidence)
        if kept.leakage and kept.of == subject:
            return kept.leakage
        # Only now, so that a run that was measured is exported without importing torch.
        from source_site.privacy.attacks import attack

        earlier = finished_run(home, record.started_from) if record.started_from else None
        leakage = attack(run, earlier)
        save_record(path, _Measured(of=subject, leakage=leakage))
    return leakage


def cleared_leakage(home: Home, runs: list[Run], allow_leak: bool) -> Leakage:
    """Refuse a clear leak in a run or in those that it started from, unless it is allowed.

    A guarantee worth having takes the test's place: to stop or not would itself tell of patients.
    """
    run, *ancestors = runs
    # A run's own test knows nothing of the patients that its ancestors left in its weights.
    tested = [run, *(it for it in ancestors if not it.manifest.privacy.guarantee)]
    leaky = next((it for it in tested if measure_leakage(home, it).is_clear), run)
    leakage = measure_leakage(home, leaky)
    if not leakage.is_clear:
        return leakage
    private = run.manifest.privacy.guarantee
    if private and private.epsilon <= _MOST_EPSILON_TO_RELY_ON:
        note(
            f"ε = {private.epsilon:g} leaves room for a leak, and the test found one. "
            "For less, train with a smaller --epsilon."
        )
        return leakage
    if allow_leak and not private:
        return leakage.model_copy(update={"overridden": True})
    note(leakage.describe())
    ledger.record(home, "export stopped", run=run.id, leakage=leakage.model_dump())
    whose = "its" if leaky is run else f"it started from run {leaky.id}, whose"
    way_out = (
        f"Train again with an --epsilon of {_MOST_EPSILON_TO_RELY_ON} or less. A private "
        "bundle cannot state a leak, so --allow-leak does not apply."
        if private
        else f"Train {'again' if leaky is run else 'that run again'} with the default recipe, "
        "fewer steps, more patients or --epsilon 3. If its recipient may know who they were, "
        "--allow-leak exports it, says so in the bundle, and is logged."
    )
    raise Refusal(
        f"Run {run.id} was not exported: {whose} model reveals which patients it was trained on "
        f"(an attack's AUC is clearly above {CLEAR_LEAK_AUC}). {way_out}"
    )
