import shutil
import subprocess
import sys

import pytest
import torch

from shared.bundle.manifest import Preprocessing
from shared.bundle.store import issue
from shared.compute import encoding, hasty
from shared.compute.cache import open_cache
from shared.compute.encoding import Encoded, Encoder, digests_of
from shared.compute.hardware import Hardware
from shared.demo.phantoms import write_slices
from shared.imaging.discovery import find_cases
from shared.imaging.options import ReadOptions
from shared.keys.keyring import pin
from shared.networks import integers
from shared.storage.home import Home
from tests.bundles import tiny_manifest
from tests.computing import EXACT, network_with

CT = Preprocessing(modality="ct")


@pytest.fixture
def cases(tmp_path):
    write_slices(tmp_path, images=8, seed=0)
    return find_cases(tmp_path, ReadOptions(modality="ct")).cases


@pytest.fixture
def decoded(monkeypatch):
    """The ids of the cases that get decoded."""
    ids, load = [], encoding.load_cases

    def noting(cases, preprocessing):
        ids.extend(case.id for case in cases)
        return load(cases, preprocessing)

    monkeypatch.setattr(encoding, "load_cases", noting)
    return ids


def encode(cases, digests=None, backbone=None, preprocessing=CT, hardware=EXACT, gigabytes=1):
    with open_cache(Home.of("target"), gigabytes) as cache:
        encoder = Encoder(backbone or network_with("tiny").backbone, preprocessing, hardware, cache)
        results = encoder.encode(cases, digests)
        return [it.views["plain"].tolist() if isinstance(it, Encoded) else it for it in results]


def test_only_new_scans_are_encoded(cases, decoded):
    first = encode(cases[:-1])
    decoded.clear()
    assert encode(cases)[:-1] == first
    assert decoded == [cases[-1].id]


@pytest.mark.parametrize("change", ["weights", "size", "precision"])
def test_whatever_changes_the_output_changes_the_cache_key(cases, decoded, change):
    encode(cases[:1])
    other = network_with("tiny").backbone
    next(other.parameters()).data += 0.1
    changed = {
        "weights": {"backbone": other},
        "size": {"preprocessing": Preprocessing(modality="ct", size=256)},
        "precision": {"hardware": Hardware(torch.device("cpu"), torch.bfloat16)},
    }
    encode(cases[:1], **changed[change])
    assert len(decoded) == 2


def test_job_larger_than_the_cache_gives_the_same_result(cases):
    assert encode(cases, gigabytes=1e-6) == encode(cases, gigabytes=1e-6) == encode(cases)


def test_scan_that_changes_or_vanishes_mid_run_fails_alone_and_is_not_cached(cases):
    digests, original = digests_of(cases), cases[1].files[0].read_bytes()
    shutil.copyfile(cases[0].files[0], cases[1].files[0])
    cases[2].files[0].unlink()
    results = encode(cases, digests)
    assert [isinstance(it, list) for it in results] == [True, False, False] + [True] * 5
    assert "changed while it was being read" in results[1].reason
    cases[1].files[0].write_bytes(original)
    assert encode(cases[1:2]) != results[:1]


@pytest.mark.skipif(not integers.supported(), reason="this processor has no VNNI")
def test_only_close_calls_are_encoded_again_exactly(cases):
    network = network_with("resnet18")
    with open_cache(Home.of("target"), 1) as cache:
        encoder = Encoder(network.backbone, CT, EXACT, cache)
        exact, rough = (
            torch.cat([it.views["plain"] for it in each.encode(cases)])
            for each in (encoder, encoder.in_integers())
        )

        def found():
            results = hasty.encode_hastily(network, CT, EXACT, cache, cases, digests_of(cases))
            return torch.cat([it.views["plain"] for it in results])

        network.neck.mean.copy_(rough[0])
        assert found()[0].equal(exact[0])
        network.head.bias.data[0] = 5
        assert found().equal(rough)
    assert not rough[0].equal(exact[0])


def test_predicting_in_integers_opens_no_connection(tmp_path, cases):
    script = (
        "import os, sys; from pathlib import Path\n"
        "used = []; sys.addaudithook(lambda it, _: it.startswith('socket.c') and used.append(it))\n"
        "from target_site.prediction import predict\n"
        "data = Path(sys.argv[1])\n"
        "answers = predict(data / 'bundle.pt', data, None, device='cpu').answers\n"
        "held = [it.path for it in os.scandir('/dev/fd') if 'socket' in os.readlink(it)]\n"
        "print(len(answers), used, held, {'onnxruntime', 'huggingface_hub'} & set(sys.modules))"
    )
    network = network_with("resnet18")
    bundle = issue(Home.of("source"), tiny_manifest(network=network.spec), network.tensors())
    (tmp_path / "bundle.pt").write_bytes(bundle.content)
    (tmp_path / "bundle.pub").write_bytes(bundle.key.pem)
    pin(Home.of("target"), tmp_path / "bundle.pub", bundle.signer)
    line = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(
        line, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
    )
    assert done.stdout == "8 [] [] set()\n"
