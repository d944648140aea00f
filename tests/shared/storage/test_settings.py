import re
from pathlib import Path

import pytest

from shared.errors import Refusal
from shared.storage.home import Home
from shared.storage.settings import load_settings

CLEAN = 'data = "scäns"\n[reading]\nmodality = "xray"\n[expected_mix]\ncovid = 0.02\n'


def loaded(content, name="settings.toml"):
    home = Home.of("target")
    (home.root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_settings(home)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("reading", "Reading").replace("xray", "X-Ray ").replace("_mix", "-mix"),
        CLEAN.replace("0.02", '"2%"'),
    ],
)
def test_settings_as_people_save_them_read_like_clean_ones(content):
    settings = loaded(content)
    assert settings.data == Home.of("target").root / "scäns"
    assert (settings.reading.modality, settings.expected_mix) == ("xray", {"covid": 0.02})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("cache_gigabyte = 3", "Did you mean cache_gigabytes"),
        ('modality = "ct"', r"Move it under \[reading\]"),
        ('[sheet]\ndata = "x"', "Move it above"),
        ('[reading]\nmodality = "mr"', "reading.modality"),
        ('data = "D:\\scans"', "single quotes"),
        ('data = "D:\\temp"', "single quotes"),
        ("data = \u201cscans\u201d", "curly quotes"),
        ("\ndata = scans", "line 2"),
        ('data = "a"\nData = "b"', "set twice"),
        ("[expected_mix]\na = 0.7\nb = 0.7", "more than 100%"),
        ("[expected_mix]\na = 5", '0.05 or "5%"'),
        ("format_version = 2", "format_version"),
        ("data = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_mistake_is_refused_with_its_cause(content, cause):
    with pytest.raises(Refusal, match=cause):
        loaded(content)


def test_password_in_the_settings_is_refused_unseen():
    with pytest.raises(Refusal, match="password_file") as refusal:
        loaded('[pacs]\npassword = "s3cret"')
    assert "s3cret" not in str(refusal.value)


def test_file_that_notepad_misnamed_is_not_passed_over():
    with pytest.raises(Refusal, match="Rename"):
        loaded(CLEAN, "settings.toml.txt")


def test_every_example_in_the_manual_is_valid():
    docs = Path(__file__).parents[3] / "docs"
    pages = "".join((docs / f"{name}.md").read_text() for name in ("settings", "labels", "pacs"))
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    assert len(examples) >= 3
    assert all(loaded(example).model_fields_set for example in examples)
