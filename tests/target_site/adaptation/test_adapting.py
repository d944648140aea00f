import shutil
from pathlib import Path

import numpy as np
import pytest

from shared.bundle.store import issue
from shared.storage.home import Home
from target_site.adaptation import adapt
from target_site.prediction import predict
from target_site.recipes import DEFAULT
from tests.bundles import tiny_manifest
from tests.computing import network_with
from tests.target_site.results.hospital import rows_of, write_rows

pytestmark = pytest.mark.usefixtures("site")

NO_TERMS = {"entropy": 0.0, "diversity": 0.0, "pseudo_label": 0.0, "rotation": 0.0}


def adapted(**options):
    return adapt(Path("bundle.pt"), **{"steps": 10} | options)


def g_moved(result):
    tensors = result.bundle.tensors
    return not np.array_equal(tensors["neck.linear.weight"], tensors["source.neck.linear.weight"])


@pytest.mark.parametrize("recipe", ["default", "paper", "shot"])
def test_h_is_bit_identical_after_adapting(_prepared, recipe):
    result, sent = adapted(recipe=recipe, steps=3), _prepared.training.run.tensors()
    assert g_moved(result)
    assert result.findings.backbone_changed == (recipe != "default")
    for name in ("head.direction", "head.magnitude", "head.bias"):
        assert result.bundle.tensors[name].tobytes() == sent[name].tobytes()


@pytest.mark.parametrize("term", [*NO_TERMS, None])
def test_each_term_of_the_default_moves_g_and_nothing_else_does(term):
    weights = NO_TERMS | ({term: getattr(DEFAULT, term)} if term else {})
    assert g_moved(adapted(recipe=DEFAULT.model_copy(update=weights))) == (term is not None)


def test_one_seed_gives_one_result_whatever_labels_lie_in_the_folder():
    first = adapted(seed=3).bundle.identity
    shutil.copy("truth.csv", "data/labels.csv")
    assert adapted(seed=3).bundle.identity == first
    assert adapted(seed=4).bundle.identity != first


def test_an_adapted_model_is_adapted_afresh_from_its_source():
    first = adapted().bundle.identity
    assert adapt(Path("adapted.pt"), steps=10).bundle.identity == first


def test_twenty_scans_keep_the_sources_behaviour(cli):
    for row in rows_of("truth.csv")[20:]:
        Path("data", row["file"]).unlink()
    result = adapted()
    assert np.array_equal(result.log_probabilities, result.source_log_probabilities)
    assert "too few scans" in cli("target-site", "adapt", "--model", "bundle.pt").stdout


@pytest.mark.parametrize("weight", [-30.0, 1e38])
def test_a_collapse_is_undone(weight):
    result = adapted(recipe=DEFAULT.model_copy(update={"pseudo_label": weight}))
    assert result.findings.outcome == "collapsed"
    assert not g_moved(result)


def test_an_unreadable_image_is_listed_by_adapt_and_failed_by_predict(cli):
    Path("data/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    done = cli("target-site", "adapt", "--model", "bundle.pt", "--steps", 5)
    assert (done.returncode, "broken.png" in done.stdout) == (0, True)
    assert cli("target-site", "predict", "--model", "adapted.pt").returncode == 3
    (row,) = (it for it in rows_of("predictions.csv") if it["status"] == "failed")
    assert (row["case"], row["prediction"], row["p_covid"]) == ("broken.png", "", "")


def test_a_cut_off_bundle_is_refused_and_the_earlier_result_stays(cli):
    earlier = adapted().bundle.content
    Path("bundle.pt").write_bytes(Path("bundle.pt").read_bytes()[:-100])
    assert cli("target-site", "adapt", "--model", "bundle.pt").returncode == 1
    assert Path("adapted.pt").read_bytes() == earlier


def test_an_unknown_key_is_refused_with_the_line_to_run(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TARGET_SITE_HOME", str(tmp_path / "elsewhere"))
    done = cli("target-site", "adapt", "--model", "bundle.pt")
    assert (done.returncode, "target-site trust add" in done.stderr) == (1, True)


def test_a_label_that_the_bundle_does_not_know_is_refused(cli):
    write_rows("sheet.csv", [row | {"label": "tumour"} for row in rows_of("truth.csv")])
    done = cli("target-site", "adapt", "--model", "bundle.pt", "--labels", "sheet.csv")
    assert (done.returncode, "tumour" in done.stderr) == (1, True)


def test_capsules_adapt_above_their_first_layer_and_answer_as_they_were_adapted(monkeypatch):
    monkeypatch.setattr("target_site.adaptation.method.FEWEST_TO_ADAPT", 4)
    for extra in sorted(Path("data").rglob("*.png"))[6:]:
        extra.unlink()
    network = network_with("covid-caps", "capsules")
    manifest = tiny_manifest(network=network.spec)
    Path("bundle.pt").write_bytes(issue(Home.of("target"), manifest, network.tensors()).content)
    monkeypatch.setattr("target_site.fit.fit_objection", lambda *_: "")

    result = adapted()
    sent, now = network.tensors(), result.bundle.tensors
    assert [it for it in sent if not np.array_equal(sent[it], now[it])] == ["neck.second.weight"]
    answers = predict(Path("adapted.pt"), out=None).answers
    assert np.allclose(
        [it.log_probabilities for it in answers], result.log_probabilities, atol=1e-3
    )
