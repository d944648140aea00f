"""What all of a site's exports together have spent of each patient's privacy.

The accounts are kept apart from the runs, so that deleting a run forgets nothing.
"""

from dataclasses import dataclass
from typing import Literal

from shared.bundle.privacy import Mechanism
from shared.schema import Record
from shared.storage.home import Home
from shared.storage.records import load_record, save_record
from source_site.runs import Run


class _Account(Record):
    format_version: Literal[1] = 1
    exported: bool = False
    mechanisms: tuple[Mechanism, ...] = ()
    """The run's own. With none, it had no guarantee."""
    names: tuple[str, ...] = ()
    """Its patients and its scans' hashes. Either shows that a patient came before."""


@dataclass(frozen=True)
class Spending:
    """For the patient of this run who has spent most."""

    epsilon: float
    delta: float
    runs: int
    """Exported private runs that hold any of these patients, this one included."""
    unprotected: int
    """Exported runs without a guarantee that hold any of them."""
    unexported: int
    epsilon_with_unexported: float

    def describe(self) -> str:
        text = (
            f"Total spent on these patients, over {self.runs:,} exported private "
            f"run{'s' * (self.runs > 1)}: ε = {self.epsilon:g} at δ = {self.delta:g}."
        )
        if self.unexported:
            text += (
                f" If you chose among the {self.unexported:,} not exported as well, "
                f"it is ε = {self.epsilon_with_unexported:g}."
            )
        if self.unprotected:
            text += (
                f" But {self.unprotected:,} model{'s' * (self.unprotected > 1)} of the same "
                "patients left without a guarantee, so no total bounds what they have lost."
            )
        return text


def enter(home: Home, runs: list[Run], *, exported: bool) -> None:
    """Give a run with those that it started from, which leave with it."""
    for run, earlier in zip(runs, [*runs[1:], None], strict=True):
        inherited = len(_mechanisms(earlier)) if earlier else 0
        names = {name for patient in _patients(run) for name in patient}
        account = _Account(
            exported=exported, mechanisms=_mechanisms(run)[inherited:], names=tuple(sorted(names))
        )
        path = home.folder("accounts") / f"{run.id}.json"
        if exported or not path.exists():
            save_record(path, account)


def spending(home: Home, runs: list[Run]) -> Spending | None:
    """The total once `runs[0]` has been exported; None if it has no guarantee."""
    guarantee = runs[0].manifest.privacy.guarantee
    if guarantee is None:
        return None
    from source_site.privacy.accounting import epsilon_of

    patients = _patients(runs[0])
    accounts: dict[str, _Account] = {}
    shares: list[set[str]] = [set() for _ in patients]
    for path in home.folder("accounts").glob("*.json"):
        account = load_record(path, _Account)
        names = set(account.names)
        for share, patient in zip(shares, patients, strict=True):
            if not names.isdisjoint(patient):
                accounts[path.stem] = account
                share.add(path.stem)
    leaving = {run.id for run in runs} | {name for name, it in accounts.items() if it.exported}
    private = {name for name, it in accounts.items() if it.mechanisms}

    def most_spent(counted: set[str]) -> float:
        groups = {frozenset(share & counted) for share in shares}
        widest = [group for group in groups if not any(group < other for other in groups)]
        spent = ([it for name in group for it in accounts[name].mechanisms] for group in widest)
        return max(guarantee.epsilon, *(epsilon_of(it, guarantee.delta) for it in spent))

    return Spending(
        epsilon=most_spent(private & leaving),
        delta=guarantee.delta,
        runs=len(private & leaving),
        unprotected=len(leaving & accounts.keys() - private),
        unexported=len(private - leaving),
        epsilon_with_unexported=most_spent(private),
    )


def _mechanisms(run: Run) -> tuple[Mechanism, ...]:
    guarantee = run.manifest.privacy.guarantee
    return guarantee.mechanisms if guarantee else ()


def _patients(run: Run) -> list[set[str]]:
    known: dict[str, set[str]] = {}
    for case in run.record.cases:
        known.setdefault(case.patient, {f"patient {case.patient}"}).add(f"scan {case.digest}")
    return list(known.values())
