"""Real processes, killed, starved of disk or run side by side. `benchmarks.survival` kills more."""

import json
import resource
import subprocess
import sys
import time

import pytest
from safetensors.numpy import load

from benchmarks.survival import copy_of, jobs, product
from benchmarks.timing import HERE, Bench, command_line
from shared.demo.phantoms import write_slices

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """For each command: the folders before it, the command, and what it makes if left alone."""
    work, stages = tmp_path_factory.mktemp("story"), {}
    write_slices(work / "data", images=60, seed=0)
    bench = Bench(work / "bench").emptied()
    for name, job in jobs(work / "data", steps=10).items():
        before = copy_of(bench, f"before-{name}")
        bench.run(*job.words)
        stages[name] = before, job, product(bench, job)
        if name == "export":
            bench.trust(bench.folder / "bundle.pt")
    return stages


def test_killed_commands_finish_with_the_same_result_and_leave_nothing_behind(tmp_path):
    line = [sys.executable, "-m", "benchmarks.survival", "--kills", "3", "--steps", "20"]
    subprocess.run([*line, "--work", tmp_path, "--results", tmp_path], cwd=HERE.parent, check=True)
    results = json.loads((tmp_path / "survival.json").read_text())["commands"]
    assert [(it["same"], it["stray"]) for it in results.values()] == [(3, 0)] * 4


def test_killed_training_carries_on_from_its_checkpoint(story):
    bench = copy_of(story["train"][0], "long")
    job = jobs(bench.folder.with_name("data"), steps=10**6)["train"]

    def steps_saved(at_least):
        process = bench.start(command_line(*job.words), stderr=subprocess.DEVNULL)
        saved = 0
        while saved <= at_least and process.poll() is None:
            time.sleep(0.02)
            for path in bench.folder.glob("source/runs/*/checkpoint.safetensors"):
                saved, earlier = len(load(path.read_bytes())["losses"]), saved
                assert saved >= earlier
        process.kill()
        process.wait()
        return saved

    first = steps_saved(0)
    assert steps_saved(steps_saved(first)) > first > 0


@pytest.mark.parametrize("name", ["train", "export", "adapt", "predict"])
def test_disk_that_takes_no_more_gives_a_clear_error_and_loses_nothing(story, name):
    before, job, expected = story[name]
    bench = copy_of(before, f"full-{name}")
    starved = bench.start(
        command_line(*job.words),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
    )
    errors = starved.communicate()[1]
    assert starved.returncode == 1
    assert "Error: " in errors
    assert "unexpected" not in errors
    assert product(bench, job) is None
    bench.run(*job.words)
    assert product(bench, job) == expected


@pytest.mark.parametrize("name", ["train", "adapt", "predict"])
def test_two_commands_at_once_in_one_site_folder_both_finish(story, name):
    before, job, expected = story[name]
    bench = copy_of(before, f"twice-{name}")
    both = [bench.start(command_line(*job.words)) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert product(bench, job) == expected
    bench.run(job.words[0], "log")
