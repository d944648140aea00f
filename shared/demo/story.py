"""The demonstration: A trains and signs, an auditor checks, and B adapts without labels."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from shared.console.messages import note, say
from shared.demo.federated import deliver_by_service
from shared.demo.phantoms import write_site
from shared.demo.sites import Site
from shared.errors import Refusal
from shared.keys.public import PublicKey
from shared.service.processes import find_nginx
from shared.storage.files import write_file

_SOURCE_STUDIES, _TARGET_STUDIES = 120, 60
_MARK = ".two-site-demo"
_HELD_BACK_LABELS = "labels-for-evaluation.csv"


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True)
class Demo:
    studies: int
    before: Accuracy
    after: Accuracy
    sent: Path
    received: Path
    adapted: Path


def run_demo(out: Path, *, federated: bool = False, backbone: str = "tiny") -> Demo:
    if federated:
        find_nginx()
    a = Site("Hospital A", "source", out.absolute() / "hospital-a")
    b = Site("Hospital B", "target", out.absolute() / "hospital-b")
    _make_afresh(a.folder, b.folder)
    note("Generating synthetic chest CT for two unlike scanners.")
    write_site(a.folder / "data", scanner="a", studies=_SOURCE_STUDIES, seed=1)
    held_back = b.folder / _HELD_BACK_LABELS
    write_site(b.folder / "data", scanner="b", studies=_TARGET_STUDIES, seed=2, labels=held_back)

    a.show("train", "--backbone", backbone)
    a.show("export")
    findings = a.run("bundle.pt", "--key", "bundle.pub", program="bundle-audit")
    write_file(a.folder / "audit.txt", findings)
    say(f"{findings.splitlines()[-1]}\nThe whole audit is in {a.folder / 'audit.txt'}.")
    key = PublicKey.read(Path(shutil.copy(a.folder / "bundle.pub", b.folder)))
    b.show("trust", "add", "bundle.pub", "--fingerprint", key.fingerprint)
    if federated:
        deliver_by_service(a, b)
    else:
        shutil.copy(a.folder / "bundle.pt", b.folder)
        b.show("adapt", "--model", "bundle.pt")
    b.show("models", "approve", "adapted.pt")
    b.show("predict")
    return Demo(
        studies=_TARGET_STUDIES,
        before=_evaluate(b, "bundle.pt"),
        after=_evaluate(b, "adapted.pt"),
        sent=a.folder / "bundle.pt",
        received=b.folder / "bundle.pt",
        adapted=b.folder / "adapted.pt",
    )


def _make_afresh(*folders: Path) -> None:
    """Only what an earlier demo made is ever removed."""
    for folder in folders:
        if folder.exists() and not (folder / _MARK).exists():
            raise Refusal(f"{folder} exists, and no demo made it. Give another folder with --out.")
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
        for entry in set(folder.iterdir()) - {folder / _MARK}:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()


def _evaluate(site: Site, model: str) -> Accuracy:
    printed = site.run("evaluate", "--model", model, "--labels", _HELD_BACK_LABELS, "--json")
    scores = json.loads(printed)
    return Accuracy(scores["accuracy"], scores["balanced_accuracy"])
