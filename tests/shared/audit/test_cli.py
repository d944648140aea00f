import hashlib
import json
import subprocess
import sys
from base64 import b64decode
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from shared.audit.findings import Audit
from shared.audit.text import render
from shared.bundle.card import ModelCard, Statements
from shared.bundle.claims import claims, free_text, plain_words
from shared.bundle.manifest import Sha256
from shared.bundle.signed import sign_bundle
from shared.schema import Record
from shared.storage.home import Home
from tests.bundles import (
    KEY,
    members_of,
    random_tensors,
    signed_members,
    tiny_manifest,
    write_adapted,
    write_bundle,
)


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card = ModelCard(statements=Statements(population="Adults in São Paulo"))
    return write_bundle(Home.of("source"), Path("bundle.pt"), card=card)


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for it in getattr(value, "values", lambda: value)() for leaf in leaves(it)]
    return [] if value is None else [value]


def test_an_audit_lists_every_tensor_and_every_value_of_the_manifest(cli, bundle):
    result = cli("bundle-audit", "bundle.pt", "--key", "bundle.pub")
    verified, claimed = result.stdout.split("CLAIMED BY THE SIGNER")
    der = b64decode("".join(Path("bundle.pub").read_text().splitlines()[1:-1]))

    assert result.returncode == 0
    assert hashlib.sha256(der).hexdigest() in verified
    assert all(name in verified for name in bundle.tensors)
    for value in leaves(json.loads(members_of(bundle.content)["manifest.json"])):
        assert (value if isinstance(value, str) else json.dumps(value)) in claimed
    assert "São Paulo" not in verified and "SITE-ONLY" not in claimed


def test_the_json_audit_accounts_for_the_files_length(cli, bundle):
    report = json.loads(cli("bundle-audit", "bundle.pt", "--key", "bundle.pub", "--json").stdout)
    assert report["passed"] is True and report["site_only"] is False
    assert sum(report["verified"]["bytes"].values()) == Path("bundle.pt").stat().st_size
    assert report["claimed"]["free_text"]["card.statements.population"] == "Adults in São Paulo"
    assert report["claimed"]["manifest"] == json.loads(members_of(bundle.content)["manifest.json"])


def test_an_audit_says_in_words_which_evidence_a_bundle_lacks(cli, bundle):
    words = cli("bundle-audit", "bundle.pt", "--key", "bundle.pub").stdout.split("plain words")[1]
    for evidence in ("Held-out results", "Membership test", "Differential privacy"):
        assert f"{evidence}: not stated." in words


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bundle.pt", "--key bundle.pub"),
        ("bundle.pt --key other.pub", "not signed by other.pub"),
        ("bundle.pt --key bundle.pt", "not an ECDSA P-256 public key"),
        ("bundle.pt --key absent.pub", "absent.pub: No such file"),
        ("absent.pt --key bundle.pub", "absent.pt: No such file"),
        ("bundle.pub --key bundle.pub", "another kind of file"),
    ],
)
def test_without_the_right_files_an_audit_fails_and_shows_no_claim(cli, bundle, arguments, cause):
    cli("target-site", "keys", "export", "--out", "other.pub")
    text = cli("bundle-audit", *arguments.split())
    report = cli("bundle-audit", *arguments.split(), "--json")
    assert text.returncode == report.returncode == 1
    assert text.stdout.splitlines()[-1].startswith("FAILED") and cause in text.stdout
    assert "São Paulo" not in text.stdout
    assert json.loads(report.stdout)["passed"] is False


def test_the_audit_of_an_adapted_model_says_that_it_must_not_leave(cli, bundle):
    write_adapted(Home.of("target"), bundle, Path("adapted.pt"))
    cli("target-site", "keys", "export")
    result = cli("bundle-audit", "adapted.pt", "--key", "target.pub")
    assert result.returncode == 0
    assert "must not leave that site" in result.stdout.splitlines()[-2]
    assert bundle.identity in result.stdout and bundle.signer in result.stdout


TRICKS = ["\nPASSED", "\r", "\x1b[2J", "\u2028", "\x85", "\u202e", "\u200b", "\ufe0f", " " * 80]


@given(st.lists(st.sampled_from(TRICKS) | st.text(min_size=1, max_size=9), min_size=1, max_size=9))
def test_a_manifests_text_can_neither_forge_a_line_nor_hide(pieces):
    def shown(text):
        manifest = tiny_manifest(card=ModelCard(statements=Statements(population=text)))
        bundle = sign_bundle(manifest, random_tensors(manifest), KEY)
        lines = render(Audit(Path("bundle.pt"), bundle.signer, bundle)).splitlines()
        quotes = [line[6:] for line in lines if line.startswith("    | ")]
        return len(lines) - len(quotes), quotes

    (unquoted, quotes), (expected, _) = shown("".join(pieces)), shown("plain")
    assert unquoted == expected
    assert all(it.isprintable() and "\ufe0f" not in it and len(it) <= 72 for it in quotes)


def test_neither_a_refused_manifest_nor_a_file_name_can_forge_a_line(cli, bundle):
    members = members_of(bundle.content)
    text = json.dumps(json.loads(members["manifest.json"]) | {"\nPASSED": 1}).encode()
    Path("a\nPASSED").write_bytes(signed_members(members["model.safetensors"], text))
    Path("key.pub").write_bytes(sign_bundle(bundle.manifest, bundle.tensors, KEY).key.pem)
    result = cli("bundle-audit", "a\nPASSED", "--key", "key.pub")
    assert "breaks the schema" in result.stdout
    assert "\nPASSED" not in result.stdout


def test_fields_that_a_later_schema_adds_are_found_and_sorted_into_text_or_not():
    class Finding(Record):
        share: float = 0.25

        def describe(self):
            return "a quarter"

    class Later(Record):
        word: Literal["ours"] = "ours"
        digests: tuple[Sha256, ...] = ("a" * 64,)
        remark: Annotated[str, Field(max_length=9)] | None = "theirs"
        by_site: dict[str, Finding] = Field(default={"Ward 3": Finding()})
        finding: Finding = Finding()

    values = [claim.value for claim in claims(Later())]
    assert values == ["ours", "a" * 64, "theirs", "Ward 3", 0.25, 0.25]
    assert free_text(Later()) == {"remark": "theirs", "by_site[0].key": "Ward 3"}
    assert plain_words(Later())["finding"] == "a quarter"


def test_an_audit_needs_only_the_auditors_requirements(bundle):
    program = """
import sys
from importlib.metadata import packages_distributions
for name, owners in packages_distributions().items():
    if name not in sys.modules and not {it.lower().replace("_", "-") for it in owners} & ALLOWED:
        sys.modules[name] = None
sys.argv = ["bundle-audit", "bundle.pt", "--key", "bundle.pub"]
from shared.audit.cli import main
main()
"""
    listed = (Path(__file__).parents[3] / "deploy" / "auditor-requirements.txt").read_text()
    allowed = {line.split(">")[0] for line in listed.splitlines()[1:]} | {"cp3net"}
    theirs = "annotated-doc annotated-types cffi click pydantic-core typing-extensions"
    allowed |= {*theirs.split(), "typing-inspection", "shellingham", "rich"}
    command = [sys.executable, "-c", f"ALLOWED = {allowed}" + program]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert "PASSED" in result.stdout
