import shutil

import numpy as np
import pytest

from shared.demo.phantoms import write_slices
from shared.errors import WrongUsage
from source_site.training import train
from source_site.training.classes import normal_class
from tests.target_site.results.hospital import rows_of, write_rows

QUICK = ("--modality", "ct", "--backbone", "tiny", "--steps", 20)


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_slices(tmp_path / "data", images=40, seed=1)
    return tmp_path / "data"


def trained(scans, **options):
    return train(scans, modality="ct", **{"backbone": "tiny", "steps": 20} | options)


def relabel(scans, change):
    rows = rows_of(scans / "labels.csv")
    write_rows(scans / "labels.csv", [row | change(at, row) for at, row in enumerate(rows)])
    return rows


def test_one_seed_gives_one_model_and_another_seed_another(scans):
    first, again, other = (trained(scans, seed=seed).run.tensors() for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["neck.linear.weight"], other["neck.linear.weight"])


def test_labels_that_only_name_the_patient_do_not_validate(scans):
    rows = rows_of(scans / "labels.csv")
    copies = []
    for index, row in enumerate(rows):
        for copy in range(4):
            name = f"{index}-{copy}.png"
            shutil.copy(scans / row["file"], scans / name)
            copies.append({"file": name, "label": "ab"[index % 2]})
        (scans / row["file"]).unlink()
    write_rows(scans / "labels.csv", copies)
    held_out = trained(scans, steps=100).run.manifest.card.held_out
    assert held_out.patients == 40
    assert held_out.accuracy < 0.7


@pytest.mark.parametrize("recipe", ["paper", "shot"])
def test_published_recipes_train_the_backbone_on_patients_apart_from_validation(scans, recipe):
    result, frozen = trained(scans, recipe=recipe, steps=3), trained(scans, steps=3)
    name = "backbone.conv2.weight"
    assert not np.array_equal(result.run.tensors()[name], frozen.run.tensors()[name])
    members = {case.patient for case in result.run.record.cases if not case.held_out}
    assert result.validation.patients
    assert members.isdisjoint(result.validation.patients)


def test_class_folders_give_any_number_of_classes(scans, cli):
    for index, row in enumerate(rows_of(scans / "labels.csv")):
        folder = scans / ("covid", "normal", "pneumonia", "tumour")[index % 4]
        folder.mkdir(exist_ok=True)
        (scans / row["file"]).rename(folder / f"{index}.png")
    (scans / "labels.csv").unlink()
    done = cli("source-site", "train", *QUICK)
    assert done.returncode == 0
    assert "10 covid, 10 normal, 10 pneumonia, 10 tumour" in done.stdout


def test_an_unreadable_image_and_a_missing_label_are_listed_and_left_out(scans, cli):
    rows = relabel(scans, lambda at, row: {"label": ""} if at == 0 else {})
    (scans / rows[1]["file"]).write_bytes(b"\x89PNG\r\n\x1a\n cut off")
    done = cli("source-site", "train", *QUICK)
    assert done.returncode == 0
    assert "38 cases" in done.stdout
    assert rows[0]["file"] in done.stdout
    assert rows[1]["file"] in done.stdout


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (lambda at: "covid", "at least two classes"),
        (lambda at: f"Name{at // 2}x", "look like ids"),
        (lambda at: "ab"[at % 2] if at else "seen by someone", "Only one case"),
    ],
)
def test_labels_that_make_no_classes_are_refused(scans, cli, label, cause):
    relabel(scans, lambda at, row: {"label": label(at)})
    done = cli("source-site", "train", *QUICK)
    assert (done.returncode, cause in done.stderr) == (1, True)


def test_an_empty_folder_is_refused(tmp_path, cli):
    done = cli("source-site", "train", "--data", tmp_path, *QUICK)
    assert (done.returncode, "holds no scans" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("options", "cause"), [((), "--modality"), ((*QUICK, "--epochs", 2), "not both")]
)
def test_incomplete_or_contradictory_options_are_wrong_usage(scans, cli, options, cause):
    done = cli("source-site", "train", *options)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_nothing_is_pooled_over_fewer_than_ten_patients(scans):
    relabel(scans, lambda at, row: {"patient": f"{row['label']}{at % 4}"})
    run = trained(scans).run
    assert (run.manifest.fit, run.manifest.calibration, run.manifest.card.held_out) == (None,) * 3
    assert not run.tensors()["neck.mean"].any()


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(("covid", "Normal"), 1), (("covid", "non_covid"), 1), (("0", "1"), 0), (("a", "b"), None)],
)
def test_the_normal_class_is_known_by_its_name(classes, expected):
    assert normal_class(classes, None, studies=False) == expected


def test_studies_need_to_be_told_an_unrecognised_normal_class():
    with pytest.raises(WrongUsage, match="--normal-class"):
        normal_class(("covid", "sano"), None, studies=True)
    assert normal_class(("covid", "sano"), "Sano", studies=True) == 1


def test_identical_scans_with_different_labels_are_named_and_left_out(scans):
    rows = rows_of(scans / "labels.csv")
    other = next(row for row in rows if row["label"] != rows[0]["label"])
    shutil.copy(scans / rows[0]["file"], scans / other["file"])
    result = trained(scans)
    assert len(result.run.record.cases) == 38
    assert sum("identical" in line for line in result.left_out) == 2


def test_patients_that_an_earlier_run_knew_do_not_validate_a_later_one(scans):
    assert trained(scans, from_run=trained(scans).run.id).run.manifest.card.held_out is None
