import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from shared.compute.hardware import Hardware
from shared.demo.phantoms import plan_site
from shared.imaging.arrays import case_from_array
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.report.heatmaps import side_by_side
from shared.storage.home import Home
from target_site.answers import Answer
from target_site.explanation import explain
from target_site.explanation.pictures import HeatMaps, heat_maps
from target_site.explanation.saliency import Saliency
from target_site.model import Model
from target_site.models import publish
from target_site.prediction import predict
from tests.bundles import tiny_manifest
from tests.scans import chest, inventory, radiograph, save, save_nifti
from tests.target_site.results.hospital import rows_of


def untrained(spec, seed):
    manifest = tiny_manifest(network=spec)
    network = Network(spec, 2, seed)
    torch.manual_seed(seed)
    for weights in network.backbone.parameters():
        if weights.ndim > 1:
            torch.nn.init.kaiming_normal_(weights)
        else:
            torch.nn.init.normal_(weights, 0.5, 0.1)
    tensors = network.tensors()
    bundle = publish(Home.of("target"), manifest, tensors, None)
    return Model(bundle, Hardware(torch.device("cpu"), torch.float32))


def test_the_peak_lies_in_a_lesion_and_moves_when_the_weights_are_random(hospital):
    phantoms = plan_site(scanner="a", studies=20, seed=9, covid_share=1, size=96)
    cases = [case_from_array(it.uid, it.telling_slice(), "ct") for it in phantoms]
    found = predict(hospital.adapted, cases, None)
    lesions = [it.masks()[1] for it in phantoms]
    lesions = [it[it.sum(axis=(1, 2)).argmax()] for it in lesions]

    def hits(model):
        maps = heat_maps(model, found.answers, "covid")
        spread = [np.asarray(Image.fromarray(it.heat[0]).resize((96, 96))) for it in maps]
        return np.mean([mask.flat[it.argmax()] for it, mask in zip(spread, lesions, strict=True)])

    assert hits(found.model) >= 0.8
    assert np.mean([hits(untrained(NetworkSpec(backbone="tiny"), seed)) for seed in range(4)]) < 0.5


@pytest.mark.parametrize(
    "spec",
    [
        {"backbone": "dinov2-small"},
        {"backbone": "resnet18", "neck": "batchnorm"},
        {"backbone": "covid-caps", "neck": "capsules"},
    ],
)
def test_every_kind_of_network_gives_a_map_that_depends_on_the_class(spec):
    image = plan_site(scanner="a", studies=1, seed=0, size=224)[0].telling_slice()[None]
    saliency = Saliency(untrained(NetworkSpec(**spec), 0))
    one, other = saliency.heat(image, 0), saliency.heat(image, 1)
    assert max(one.max(), other.max()) == 1
    assert min(one.min(), other.min()) == 0
    assert np.abs(one - other).max() > 0.5


def test_a_study_is_shown_by_its_telling_slice_with_the_plain_scan_on_the_left(dicom_hospital, cli):
    phantoms = plan_site(scanner="a", studies=12, seed=3, slices=12, size=96)
    phantom = next(it for it in phantoms if it.label == "covid")
    options = "--model", dicom_hospital.adapted, "--data", "scans", "--case", phantom.accession
    assert cli("target-site", "explain", *options).returncode == 0
    (row,) = rows_of("heat-maps/index.csv")
    assert (row["case"], row["coloured"]) == (phantom.uid, "covid")
    left = Image.open(Path("heat-maps") / row["picture"]).crop((0, 0, 512, 512))
    shown = np.asarray(left.convert("L").resize((96, 96))).ravel()
    likeness = [np.corrcoef(shown, it.pixel_array.ravel())[0, 1] for it in phantom.datasets()]
    assert phantom.masks()[1][np.argmax(likeness)].any()


def test_sides_are_marked_as_known_only_where_the_file_states_them(tmp_path):
    save(tmp_path / "stated", [radiograph(PatientOrientation=["L", "F"])])
    save(tmp_path / "silent", [radiograph()])
    save_nifti(tmp_path / "volume.nii", chest())
    grey, heat = np.zeros((64, 64), np.uint8), np.zeros((1, 4, 4))
    for name, known in (("stated", True), ("silent", False), ("volume.nii", True)):
        (case,) = inventory(tmp_path / name).cases
        panel = HeatMaps(Answer(case), "covid", [grey], heat, axial=False).panel(0, 64)
        assert panel == side_by_side(grey, heat[0], size=64, axial=False, sides_known=known)


def test_odd_names_get_pictures_of_their_own_and_a_failed_case_gets_none(hospital):
    first = hospital.scans / rows_of("scans/labels.csv")[0]["file"]
    Path("odd/a").mkdir(parents=True)
    for name in ("a/b.png", "a_b.png", "-<b>.png", "spoilt.png"):
        shutil.copy(first, Path("odd") / name)
    explain(hospital.adapted, "odd")
    Path("odd/spoilt.png").write_bytes(first.read_bytes()[:60])
    found = explain(hospital.adapted, "odd")
    assert list(found.failures) == ["spoilt.png"]
    assert sorted(found.pictures.values()) == sorted(Path("heat-maps").glob("*.png"))
    assert len(found.pictures) == 3


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (("--out", "scans/maps"), 2, "taken for scans"),
        (("--case", "nobody"), 1, 'no case "nobody"'),
        (("--class", "flu"), 2, "covid, normal"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(hospital, cli, options, code, words):
    done = cli("target-site", "explain", "--model", hospital.adapted, "--data", "scans", *options)
    assert done.returncode == code
    assert words in done.stderr
