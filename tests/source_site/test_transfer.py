"""Starting from an earlier run, and COVID-CAPS from `train` to `evaluate`."""

import csv
import json

import numpy as np
import pytest

from shared.demo.phantoms import write_slices
from shared.errors import WrongUsage
from shared.networks.tables import BACKBONES
from source_site.training import train


@pytest.fixture(autouse=True)
def _random_weights(monkeypatch):
    """In place of a download. DINOv2 alone has no start of its own."""

    def weights(name, file):
        shapes = BACKBONES[name]() if name == "dinov2-small" else {}
        draw = np.random.default_rng(0).random
        return {f"backbone.{k}": (draw(it, np.float32) - 0.5) / 10 for k, it in shapes.items()}

    monkeypatch.setattr("source_site.training.job.published_weights", weights)


def site(folder, classes, seed, each=2):
    files = write_slices(folder, images=each * len(classes), seed=seed, size=48)
    rows = [f"{file},{classes[index % len(classes)]}" for index, file in enumerate(files)]
    (folder / "labels.csv").write_text("\n".join(["file,label", *rows]))
    return folder


def part(tensors, prefix):
    return np.concatenate([tensors[it].ravel() for it in sorted(tensors) if it.startswith(prefix)])


@pytest.mark.parametrize("backbone", ["covid-caps", "dinov2-small", "resnet18", "resnet50", "tiny"])
def test_a_later_run_keeps_the_backbone_tunes_the_neck_and_replaces_h(backbone, tmp_path):
    first = site(tmp_path / "first", ["mass", "effusion", "normal"], 1, each=1)
    earlier = train(first, modality="xray", backbone=backbone, steps=1).run
    second = site(tmp_path / "second", ["covid", "other"], 2, each=1)
    later = train(second, modality="xray", from_run=earlier.id, steps=1, seed=1).run

    before, after = earlier.tensors(), later.tensors()
    assert later.manifest.classes == ("covid", "other")
    assert {len(after[name]) for name in after if name.startswith("head.")} == {2}
    assert np.array_equal(part(before, "backbone."), part(after, "backbone."))
    weights = "neck.first.weight" if backbone == "covid-caps" else "neck.linear.weight"
    assert not np.array_equal(before[weights], after[weights])
    assert np.corrcoef(before[weights].ravel(), after[weights].ravel())[0, 1] > 0.5


def test_a_later_run_can_tune_the_backbone_too(tmp_path):
    data = site(tmp_path, ["covid", "other"], 1)
    earlier = train(data, modality="xray", backbone="tiny", steps=2).run
    later = train(data, modality="xray", from_run=earlier.id, freeze=False, steps=2).run
    moved = part(later.tensors(), "backbone.") - part(earlier.tensors(), "backbone.")
    assert 0 < np.abs(moved).max() < 0.01


def test_a_later_run_cannot_change_the_backbone(tmp_path):
    data = site(tmp_path, ["covid", "other"], 1)
    earlier = train(data, modality="xray", backbone="tiny", steps=1).run
    with pytest.raises(WrongUsage, match="brings its own tiny"):
        train(data, modality="xray", from_run=earlier.id, backbone="covid-caps")


def test_covid_caps_goes_from_training_to_evaluation(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site(tmp_path / "data", ["covid", "normal", "pneumonia"], 1, each=1)

    def succeed(*command):
        result = cli(*command)
        assert result.returncode == 0, result.stderr
        return result.stdout

    succeed("source-site", "train", "--modality=xray", "--backbone=covid-caps", "--steps=1")
    fingerprint = succeed("source-site", "export").split()[-1]
    assert "covid-caps" in succeed("bundle-audit", "bundle.pt", "--key=bundle.pub")
    succeed("target-site", "trust", "add", "bundle.pub", "--fingerprint", fingerprint)
    succeed("target-site", "adapt", "--model=bundle.pt", "--recipe=paper", "--freeze", "--steps=1")
    succeed("target-site", "predict", "--model=adapted.pt")
    scores = json.loads(succeed("target-site", "evaluate", "--model=adapted.pt", "--json"))

    with (tmp_path / "predictions.csv").open(encoding="utf-8-sig") as sheet:
        shares = [[float(row[it]) for it in row if it[:2] == "p_"] for row in csv.DictReader(sheet)]
    assert np.sum(shares, axis=1) == pytest.approx([1, 1, 1], abs=1e-4)
    assert np.sum(scores["confusion"], axis=0).tolist() == (
        np.bincount(np.argmax(shares, axis=1), minlength=3).tolist()
    )
