"""The parts of `benchmarks.speed` that need torch, each run in a process of its own."""

import csv
import io
import os
import time
import warnings
from pathlib import Path

import numpy as np
import torch

from shared.bundle import store
from shared.bundle.manifest import Manifest, Preprocessing
from shared.compute.hardware import Hardware
from shared.demo.phantoms import write_site
from shared.imaging.isolation import worker_count
from shared.imaging.loading import load_cases
from shared.intake import take_in
from shared.networks.catalogue import NetworkSpec
from shared.networks.network import Network
from shared.storage.home import Home
from target_site.model import Model
from target_site.models import load_model
from target_site.prediction import predict

_ONNX_BATCHES = (1, 8)


def gpu() -> dict:
    return {"gpu": f"{torch.cuda.get_device_name()}, torch {torch.__version__}"}


def write_untrained(path: Path, backbone: str, modality: str) -> None:
    paper = backbone == "resnet50"
    spec = NetworkSpec(backbone=backbone, neck="batchnorm" if paper else "standardised")
    manifest = Manifest(
        network=spec,
        classes=("covid", "normal", "pneumonia"),
        preprocessing=Preprocessing(modality=modality, size=256 if paper else 224),
    )
    bundle = store.issue(Home.of("source"), manifest, Network(spec, 3).tensors())
    path.write_bytes(bundle.content)
    path.with_suffix(".pub").write_bytes(bundle.key.pem)


def write_studies(folder: Path) -> None:
    for seed in range(2):
        write_site(folder / str(seed), scanner="a", studies=1, seed=seed, slices=300, size=512)
    (folder / "written").touch()


def second_study(bundle: Path, first: Path, second: Path) -> dict:
    predict(bundle, first)
    started = time.perf_counter()
    predict(bundle, second)
    return {"seconds": round(time.perf_counter() - started, 2)}


def beside_onnx_runtime(bundle: Path, site: Path, count: int) -> dict:
    """ONNX Runtime's float32 rate on decoded images, and how often predictions.csv agrees."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    home = Home.of("target")
    model = Model(load_model(home, bundle), Hardware.choose("cpu"))
    network, cases = model.network, take_in(home, site, modality="xray").cases
    cases = cases[:: max(1, len(cases) // count)][:count]
    pixels = np.concatenate([it.images for it in load_cases(cases, model.manifest.preprocessing)])
    whole, graph = torch.nn.Sequential(network.backbone, network.neck, network.head), io.BytesIO()
    names = {"input_names": ["pixels"], "dynamic_axes": {"pixels": [0]}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(whole.eval(), torch.tensor(pixels[:1]), graph, dynamo=False, **names)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = worker_count()
    session = onnxruntime.InferenceSession(graph.getvalue(), settings)

    # Each batch size takes a share of the images, and the faster one counts.
    scores, rates = [], []
    for size, share in zip(_ONNX_BATCHES, np.array_split(pixels, len(_ONNX_BATCHES)), strict=True):
        session.run(None, {"pixels": share[:size]})
        started = time.perf_counter()
        for at in range(0, len(share), size):
            scores += session.run(None, {"pixels": share[at : at + size]})
        rates.append(len(share) / (time.perf_counter() - started))

    classes, theirs = model.manifest.classes, np.concatenate(scores).argmax(axis=1)
    with Path("predictions.csv").open(newline="", encoding="utf-8-sig") as sheet:
        rows = {row["case"]: row for row in csv.DictReader(sheet)}
    ours = np.argmax([[float(rows[it.id][f"p_{c}"]) for c in classes] for it in cases], axis=1)
    agreement = {
        name: [int((ours[theirs == index] == index).sum()), int((theirs == index).sum())]
        for index, name in enumerate(classes)
    }
    rate = round(max(rates), 1)
    return {"version": onnxruntime.__version__, "images_a_second": rate, "agreement": agreement}
