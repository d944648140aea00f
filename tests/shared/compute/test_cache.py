import json
import sqlite3

import numpy as np
import pytest

from shared.compute.cache import Cache, cache_path, clear_cache, open_cache
from shared.errors import Refusal
from shared.storage.home import Home

ENTRIES = {bytes([n]) * 32: np.random.default_rng(n).bytes(5000) for n in range(20)}


def filled(role="target"):
    home = Home.of(role)
    with open_cache(home, 1) as cache:
        for key, value in ENTRIES.items():
            cache.put(key, value)
    return home


def test_cache_keeps_under_its_cap_by_dropping_what_was_used_longest_ago():
    home, favourite = filled(), next(iter(ENTRIES))
    with open_cache(home, 30_000 / 1e9) as cache:
        cache.get(favourite)
        cache.put(b"new", b"value")
    with open_cache(home, 1) as cache:
        assert cache.get(favourite) == ENTRIES[favourite]
        assert cache.get(b"new") == b"value"
        assert cache.usage()[1] <= 30_000
    assert cache_path(home).stat().st_size < 70_000


def test_damaged_cache_never_gives_a_wrong_value():
    home = filled()
    whole, missed = cache_path(home).read_bytes(), 0
    for at in range(0, len(whole), 1999):
        cache_path(home).write_bytes(whole[:at] + b"\xa5" * 200 + whole[at + 200 :])
        with open_cache(home, 1) as cache:
            found = {key: cache.get(key) for key in ENTRIES}
        assert all(value in (None, ENTRIES[key]) for key, value in found.items())
        missed += None in found.values()
    assert missed > 10


def test_unreadable_cache_is_replaced_before_the_job_starts(capsys):
    home = Home.of("target")
    cache_path(home).write_bytes(b"not a database" * 1000)
    filled()
    assert "damaged" in capsys.readouterr().err
    with open_cache(home, 1) as cache:
        assert {key: cache.get(key) for key in ENTRIES} == ENTRIES


def test_full_disk_is_named_and_earlier_entries_survive():
    home = filled()
    database = sqlite3.connect(cache_path(home))
    database.execute("PRAGMA max_page_count = 1")
    cache = Cache(database, 10**9)
    with pytest.raises(Refusal, match="disk is full"):
        cache.put(b"large", bytes(100_000))
        cache.write()
    assert {key: cache.get(key) for key in ENTRIES} == ENTRIES
    database.close()


def test_cache_that_another_command_holds_is_not_taken_for_damaged():
    path = cache_path(filled())
    other, own = sqlite3.connect(path), sqlite3.connect(path, timeout=0)
    cache = Cache(own, 10**9)
    other.execute("BEGIN EXCLUSIVE")
    cache.put(b"key", b"value")
    cache.write()
    assert not cache.damaged
    other.close()
    own.close()


def test_clearing_does_not_stop_a_running_job(capsys):
    with open_cache(filled(), 1) as cache:
        clear_cache("target")
        cache.put(b"key", b"value")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("role", ["source", "target"])
def test_cache_can_be_shown_and_cleared(cli, role):
    filled(role)
    shown = json.loads(cli(f"{role}-site", "cache", "show", "--json").stdout)
    assert (shown["entries"], shown["cap_bytes"]) == (20, 20_000_000_000)
    assert shown["bytes"] >= 20 * 5000
    assert "freed 0.1 MB" in cli(f"{role}-site", "cache", "clear").stdout
    assert "holds 0 encodings" in cli(f"{role}-site", "cache", "show").stdout
