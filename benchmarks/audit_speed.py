"""Time signing, verifying and a whole `bundle-audit` process on a bundle of random weights.

python -m benchmarks.audit_speed [--backbone resnet50]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from shared.bundle.contents import expected_shapes
from shared.bundle.manifest import Manifest, Preprocessing
from shared.bundle.signed import read_content, sign_bundle, verify_bundle
from shared.networks.catalogue import NetworkSpec

HERE = Path(__file__).parent
REPEATS = 5


def median_seconds(job) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 2)


def peak_megabytes(job) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="resnet50")
    manifest = Manifest(
        network=NetworkSpec(backbone=parser.parse_args().backbone),
        classes=("covid", "normal"),
        preprocessing=Preprocessing(modality="ct"),
    )
    generator, key = np.random.default_rng(0), ec.generate_private_key(ec.SECP256R1())
    shapes = expected_shapes(manifest)
    tensors = {name: generator.random(shape, np.float32) for name, shape in shapes.items()}
    bundle, path = sign_bundle(manifest, tensors, key), HERE / "work" / "audit_speed.pt"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(bundle.content)
    path.with_suffix(".pub").write_bytes(bundle.key.pem)

    in_process = {
        "sign": lambda: sign_bundle(manifest, tensors, key),
        "read and verify": lambda: verify_bundle(read_content(path), [bundle.key]),
    }
    audit = [
        Path(sys.executable).with_name("bundle-audit"),
        path,
        "--key",
        path.with_suffix(".pub"),
    ]
    jobs = in_process | {
        "bundle-audit": lambda: subprocess.run(audit, check=True, capture_output=True)
    }
    results = {
        "backbone": manifest.network.backbone,
        "megabytes": round(len(bundle.content) / 1e6),
        "seconds": {name: median_seconds(job) for name, job in jobs.items()},
        "peak_megabytes": {name: peak_megabytes(job) for name, job in in_process.items()},
    }
    path.unlink()
    (HERE / "results").mkdir(exist_ok=True)
    (HERE / "results" / "audit_speed.json").write_text(json.dumps(results, indent=2) + "\n")
    print(f"| {results['megabytes']} MB bundle | Seconds | Allocated at peak, MB |\n|---|---|---|")
    for name, seconds in results["seconds"].items():
        print(f"| {name} | {seconds} | {results['peak_megabytes'].get(name, '')} |")


if __name__ == "__main__":
    main()
