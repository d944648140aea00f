"""Verifies what has arrived and adapts it, exactly as the commands do. It approves nothing."""

import math
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from shared.bundle.faults import BadBundle, UnknownSigner, Untrusted
from shared.bundle.signed import short
from shared.bundle.store import kept_path
from shared.console.messages import note
from shared.errors import Refusal
from shared.service.processes import Process, installed, running
from shared.service.protocol import Offer, Status
from shared.service.records import now
from shared.storage.home import Home
from target_site import models
from target_site.service.inbox import Delivery, Inbox

_SHARE_OF_TIME_FOR_CHECKS, _MOST_SECONDS_BETWEEN_CHECKS = 0.01, 60
_SECONDS_BETWEEN_ATTEMPTS = 3600


class Reception(ExitStack):
    """Call `step` every so often. Leaving the `with` block stops an adaptation in progress."""

    def __init__(self, home: Home, data: Path, receipt_step: timedelta) -> None:
        super().__init__()
        self._home, self._data, self._receipt_step = home, data, receipt_step
        self._inbox = Inbox(home)
        self._log = home.folder("service") / "adapt.log"
        self._adapting: tuple[Delivery, Process] | None = None
        self._next_check: dict[Offer, float] = {}
        self._next_attempt: dict[str, float] = {}

    def step(self) -> None:
        offer = self._inbox.offer()
        if offer and self._is_ready_to_check(offer):
            self._check(offer)
        if self._adapting is None:
            self._start_adapting()
        elif (code := self._adapting[1].poll()) is not None:
            delivery, self._adapting = self._adapting[0], None
            self.close()
            self._finish(delivery, code)

    def _is_ready_to_check(self, offer: Offer) -> bool:
        due = time.monotonic() >= self._next_check.get(offer, 0)
        return due and self._inbox.pieces_held(offer) == offer.pieces

    def _check(self, offer: Offer) -> None:
        """A refused bundle is checked again and again, so pinning its key is all that it needs."""
        earlier = self._inbox.delivery(offer.identity)
        if earlier and earlier.verdict.is_accepted:
            self._inbox.discard(offer)
            return
        start = time.monotonic()
        verdict, problem = self._verify(offer)
        pause = (time.monotonic() - start) / _SHARE_OF_TIME_FOR_CHECKS
        self._next_check = {offer: start + min(pause, _MOST_SECONDS_BETWEEN_CHECKS)}
        if self._inbox.offer() != offer and not verdict.is_accepted:
            return
        if not earlier or (earlier.offer, earlier.verdict) != (offer, verdict):
            self._inbox.save(Delivery(offer=offer, verdict=verdict, checked=now(), problem=problem))
            note(f"Model {short(offer.identity)}: {verdict}. {problem or ''}".strip())
        if verdict in (Status.VERIFIED, Status.ALTERED):
            self._inbox.discard(offer)

    def _verify(self, offer: Offer) -> tuple[Status, str | None]:
        try:
            bundle = models.receive(self._home, self._inbox.assemble(offer))
        except BadBundle as refusal:
            return Status.ALTERED, str(refusal)
        except UnknownSigner:
            return Status.UNPINNED, (
                "It is signed by a key that this site has not pinned. Ask the source for its "
                "bundle.pub and its fingerprint, then run `target-site trust add bundle.pub`."
            )
        except Untrusted as refusal:
            return Status.UNPINNED, str(refusal)
        except models.OlderBundle as refusal:
            return Status.OUTDATED, str(refusal)
        except (Refusal, OSError) as error:
            return Status.FAILED, str(error)
        if bundle.identity != offer.identity or bundle.manifest.lineage:
            return Status.ALTERED, "It is not the source's bundle that was announced."
        return Status.VERIFIED, None

    def _start_adapting(self) -> None:
        verified = [it for it in self._inbox.deliveries() if it.verdict.is_accepted]
        if not verified:
            return
        delivery = verified[-1]
        identity = delivery.offer.identity
        if adapted := self._adapted_from(identity):
            if adapted != delivery.adapted:
                self._finish(delivery, 0)
        elif time.monotonic() >= self._next_attempt.get(identity, 0):
            note(f"Model {short(identity)}: adapting. Its progress is in {self._log}.")
            self._log.unlink(missing_ok=True)
            command: list[str | Path] = [
                *(installed("target-site"), "adapt", "--model", kept_path(self._home, identity)),
                *("--data", self._data, "--out", self._log.with_name("adapted.pt")),
            ]
            self._adapting = delivery, self.enter_context(running(command, self._log))

    def _finish(self, delivery: Delivery, code: int) -> None:
        identity = delivery.offer.identity
        if adapted := self._adapted_from(identity):
            problem = self._shortcoming(adapted)
            note(
                f"Model {short(identity)}: {problem or f'adapted as {short(adapted)}.'} Nothing "
                f"uses it until you run `target-site models approve {short(adapted)}`."
            )
        else:
            self._next_attempt = {identity: time.monotonic() + _SECONDS_BETWEEN_ATTEMPTS}
            _, said, error = self._log.read_text(errors="replace").rpartition("Error: ")
            cause = error.strip() if said else f"It ended with code {code}; see {self._log}."
            problem = f"Adapting failed, and is retried hourly and when `join` starts. {cause}"
            note(f"Model {short(identity)}: {problem}")
        finished = delivery.finished or delivery.checked + self._rounded(now() - delivery.checked)
        changes = {"adapted": adapted, "problem": problem, "finished": finished}
        self._inbox.save(delivery.model_copy(update=changes))

    def _shortcoming(self, adapted: str) -> str | None:
        """`adapt` writes a model and exits 0 even if it could not adapt, or found no fit."""
        try:
            findings = models.stored(self._home, adapted).manifest.local
        except Refusal as refusal:
            return str(refusal)
        if findings and not all(scanner.cleared for scanner in findings.scanners):
            what = "It does not seem to fit some or all scans here, which will be marked review"
        elif findings and findings.outcome != "adapted":
            what = f"It was kept as it is, not adapted ({findings.outcome})"
        else:
            return None
        return (
            f"{what}. Try `target-site adapt --model {short(adapted)}` with more scans or labels."
        )

    def _rounded(self, taken: timedelta) -> timedelta:
        """The time taken would tell the source about how many scans there are."""
        step = self._receipt_step
        return math.ceil(taken / step) * step if step else taken

    def _adapted_from(self, identity: str) -> str | None:
        listings = reversed([model.listing for model in models.list_models(self._home)])
        return next((it.identity for it in listings if it.parent == identity), None)
