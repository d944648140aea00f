"""Stores results in the PACS (STOW-RS). One counts as stored only if the PACS says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import dcmread

from shared.console.progress import progress
from shared.errors import Refusal
from shared.pacs.connection import RequestFailed, connect
from shared.pacs.results import MANUFACTURER
from shared.storage.home import Home


@dataclass(frozen=True)
class Sent:
    stored: int
    problems: list[str]


def send(home: Home, paths: Sequence[Path], url: str | None = None) -> Sent:
    """Send files that `write_result` wrote. Sending them again makes no duplicate."""
    pacs = connect(home, url)
    stored, problems = 0, []
    with progress("Sending results", len(paths)) as advance:
        for index, path in enumerate(paths):
            result = dcmread(path)
            if result.get("Manufacturer") != MANUFACTURER:
                raise Refusal(f"{path} is not a result of {MANUFACTURER}, so it was not sent.")
            try:
                receipt = pacs.ask(partial(pacs.client.store_instances, [result]))
                listed = receipt.get("ReferencedSOPSequence") or ()
                if all(i.get("ReferencedSOPInstanceUID") != result.SOPInstanceUID for i in listed):
                    raise RequestFailed("The PACS did not confirm it. Its own log may say why.")
                stored += 1
            except RequestFailed as failure:
                study = result.AccessionNumber or result.StudyInstanceUID
                problems.append(f"Study {study}, {result.SeriesDescription}: {failure}")
            except Refusal as refusal:
                # The rest would fail too, but what was stored must still be told and logged.
                problems.insert(0, f"{len(paths) - index:,} of {len(paths):,} files: {refusal}")
                break
            advance(1)
    return Sent(stored, problems)
