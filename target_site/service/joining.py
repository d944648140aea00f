"""`join`: keeps the node connected, and sees to whatever it receives."""

import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import NoReturn

from shared.console.messages import note
from shared.errors import Refusal
from shared.service import processes
from shared.service.locks import sole_instance
from shared.storage.home import Home
from shared.storage.settings import data_folder, load_settings
from target_site.service.diagnosis import connection_fault
from target_site.service.membership import read_membership
from target_site.service.reception import Reception
from target_site.service.status import join_lock, node_log, stopping_mark

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 60
_SECONDS_OF_A_SOUND_RUN, _MOST_SHORT_RUNS = 60, 2


def join(data: Path | None = None, receipt_minutes: int = 10) -> NoReturn:
    """Run until stopped. The source hears how long adapting took only in whole steps of
    `receipt_minutes`."""
    home = Home.of("target")
    read_membership(home)
    scans = data_folder(load_settings(home), data).absolute()
    if not scans.is_dir():
        raise Refusal(f"There is no folder {scans}. Name the scans to adapt on with --data.")
    processes.end_quietly_on_signals()
    with (
        sole_instance(join_lock(home), "target-site join"),
        Reception(home, scans, timedelta(minutes=receipt_minutes)) as reception,
    ):
        told, troubled_since, short_runs = None, time.monotonic(), 0
        while True:
            fault = connection_fault(home, end_old_session=True)
            news = fault or f"Connected to {read_membership(home).invitation.address}."
            if news != told:
                note(told := news)
            if fault or not short_runs:
                stopping_mark(home).unlink(missing_ok=True)
            if fault:
                short_runs = 0
            elif _run_node(home, reception):
                troubled_since, short_runs = time.monotonic(), 0
            elif (short_runs := short_runs + 1) == _MOST_SHORT_RUNS:
                stopping_mark(home).touch(mode=0o600)
                note(f"The node keeps stopping. {node_log(home)} says why.")
            # The longer the trouble has lasted, the less often we try.
            pause = (time.monotonic() - troubled_since) / 10
            for _ in range(round(min(max(_SHORTEST_PAUSE, pause), _LONGEST_PAUSE))):
                reception.step()
                time.sleep(1)


def _run_node(home: Home, reception: Reception) -> bool:
    """Until it ends. Returns whether it ran long enough to count as sound."""
    sound_from, log = time.monotonic() + _SECONDS_OF_A_SOUND_RUN, node_log(home)
    # -P keeps the working folder, which anyone may have written to, off the module path.
    command = [sys.executable, "-P", "-m", "target_site.service.node"]
    with processes.running(command, log) as node:
        while node.poll() is None:
            reception.step()
            processes.trim(log)
            if time.monotonic() > sound_from:
                stopping_mark(home).unlink(missing_ok=True)
            time.sleep(1)
    return time.monotonic() > sound_from
