import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shared.storage import ledger
from shared.storage.home import Home


@pytest.fixture
def home():
    home = Home.of("target")
    for number in range(4):
        ledger.record(home, "scored", model="ab" * 32, cases=[f"case-{number}.png"])
    return home


def lines(home):
    return ledger.log_file(home).read_bytes().splitlines(keepends=True)


def test_each_line_holds_the_sha256_of_the_one_before(home):
    hashes = [hashlib.sha256(line).hexdigest() for line in lines(home)]
    assert [json.loads(line)["previous"] for line in lines(home)] == ["0" * 64, *hashes[:-1]]
    assert ledger.verify(home) == ledger.Verdict(4, hashes[-1], ())
    assert ledger.log_file(home).stat().st_mode & 0o777 == 0o600


CHANGES = {
    "first edited": lambda old: [old[0].replace(b"case-0", b"case-9"), *old[1:]],
    "last edited": lambda old: [*old[:-1], old[-1].replace(b"case-3", b"a longer name")],
    "first removed": lambda old: old[1:],
    "middle removed": lambda old: [old[0], *old[2:]],
    "last removed": lambda old: old[:-1],
    "last cut short": lambda old: [*old[:-1], old[-1][:20]],
    "emptied": lambda old: [],
    "swapped": lambda old: [old[0], old[2], old[1], old[3]],
    "repeated": lambda old: [*old, old[-1]],
    "junk added": lambda old: [*old, b"junk\n"],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_log_fails_and_later_entries_do_not_mend_it(cli, home, change):
    ledger.log_file(home).write_bytes(b"".join(CHANGES[change](lines(home))))
    result = cli("target-site", "log")
    assert result.returncode == 1 and "was changed" in result.stderr
    ledger.record(home, "approved")
    assert ledger.verify(home).problems
    assert [*ledger.entries(home)][-1].event == "approved"


def test_a_rebuilt_log_fails_against_a_hash_noted_earlier(cli, home):
    noted = ledger.verify(home).last
    ledger.record(home, "approved")
    assert cli("target-site", "log", "--noted", noted.upper()).returncode == 0
    for file in ledger.log_file(home).parent.iterdir():
        file.unlink()
    ledger.record(home, "approved")
    assert cli("target-site", "log", "--noted", noted).returncode == 1


def test_a_part_of_a_noted_hash_is_wrong_usage_and_accuses_nobody(cli, home):
    result = cli("target-site", "log", "--noted", ledger.verify(home).last[:12])
    assert result.returncode == 2 and "64 hex digits" in result.stderr


@pytest.mark.parametrize(("written", "entries"), [(30, 5), (None, 6)])
def test_a_writer_killed_part_way_leaves_a_sound_log(home, written, entries):
    head, before = ledger.log_file(home).with_name("head.json"), b"".join(lines(home))
    earlier_head = head.read_bytes()
    ledger.record(home, "approved")
    ledger.log_file(home).write_bytes(before + lines(home)[-1][:written])
    head.write_bytes(earlier_head)

    assert not ledger.verify(home).problems
    ledger.record(home, "restored")
    assert [entry.number for entry in ledger.entries(home)] == [*range(1, entries + 1)]
    assert not ledger.verify(home).problems


def test_writers_at_the_same_time_make_one_chain(home):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: ledger.record(home, "scored", batch=number), range(8)))
    verdict = ledger.verify(home)
    assert (verdict.entries, verdict.problems) == (12, ())


def test_a_name_with_a_line_break_or_stray_bytes_stays_one_entry(cli, home):
    ledger.record(home, "scored", cases=["a\nb\u2028c", "caf\udce9.png"], folder=Path("\udcff"))
    result = cli("target-site", "log", "--last", "1")
    assert result.returncode == 0
    entry, verdict = result.stdout.splitlines()
    assert "udce9" in entry and "intact" in verdict


def test_the_log_tells_which_model_scored_a_case(cli, home):
    found = json.loads(cli("target-site", "log", "--find", "CASE-2.png", "--json").stdout)
    assert found["intact"] is True
    assert [(it["number"], it["facts"]["model"]) for it in found["entries"]] == [(3, "ab" * 32)]


def test_a_log_without_its_head_file_fails(home):
    ledger.log_file(home).with_name("head.json").unlink()
    assert "head file" in ledger.verify(home).problems[0]
