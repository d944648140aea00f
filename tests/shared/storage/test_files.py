import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from shared.errors import Refusal
from shared.storage.files import replacing, write_file


def test_half_that_a_killed_writer_left_goes_with_the_next_write(tmp_path):
    (tmp_path / ".a.csv.new.part").write_text("a longer half")
    write_file(tmp_path / "a.csv", "whole")
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [("a.csv", "whole")]
    assert (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600


def test_failed_write_leaves_the_old_file(tmp_path):
    write_file(tmp_path / "a", "old")
    with pytest.raises(KeyError), replacing(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyError
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]


def test_writers_of_one_file_never_mix(tmp_path):
    def write_and_read(letter):
        write_file(tmp_path / "a", letter * 50_000)
        return (tmp_path / "a").read_text()

    with ThreadPoolExecutor(6) as pool:
        assert all(it == it[0] * 50_000 for it in pool.map(write_and_read, "abcdef" * 20))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_pipe_or_a_device_is_never_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "out")
    with pytest.raises(Refusal, match="not a regular file"):
        write_file(tmp_path / "out", "results")
    assert [it.is_fifo() for it in tmp_path.iterdir()] == [True]
