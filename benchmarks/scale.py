"""Time and peak memory of train, adapt and predict with the tiny network, at two sizes."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed_tables import scale_table
from benchmarks.timing import Bench, machine, parser_for, save
from shared.demo.phantoms import write_slices
from shared.sheets.writing import write_sheet

_PHANTOMS = 500
_IMAGES_A_FOLDER = 1000


def write_images(folder: Path, phantoms: list[tuple[np.ndarray, str]], numbers: range) -> list:
    """Phantoms with fresh noise, so that no two files are alike."""
    rows = []
    for number in numbers:
        grey, label = phantoms[number % len(phantoms)]
        noise = np.random.default_rng(number).integers(-4, 5, grey.shape, np.int16)
        name = f"{number // _IMAGES_A_FOLDER:03}/{number:06}.jpg"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((grey + noise).clip(0, 255).astype(np.uint8)).save(folder / name)
        rows.append((name, label, f"patient {number}"))
    return rows


def cached(bench: Bench) -> int:
    return json.loads(bench.run("target-site", "cache", "show", "--json").output)["entries"]


def measure(bench: Bench) -> dict:
    """Each job starts with an empty cache."""
    train = bench.run("source-site", "train", "--modality", "ct", "--backbone", "tiny")
    bench.run("source-site", "export")
    bench.trust(Path("bundle.pt"))
    adapt = bench.run("target-site", "adapt", "--model", "bundle.pt")
    bench.run("target-site", "cache", "clear")
    predict = bench.run("target-site", "predict", "--model", "adapted.pt")
    return {"train": train.figures, "adapt": adapt.figures, "predict": predict.figures}


def main() -> None:
    parser = parser_for(__doc__, "scale")
    parser.add_argument("--images", type=int, default=100_000, help="and a tenth as many")
    options = parser.parse_args()
    bench, results = Bench(options.work).emptied(), {"machine": machine(), "sizes": {}}
    data, originals = bench.folder / "data", bench.folder / "phantoms"
    labels = write_slices(originals, images=_PHANTOMS, seed=0)
    phantoms = [(np.asarray(Image.open(originals / name)), labels[name]) for name in labels]
    for size in (options.images // 10, options.images):
        rows = write_images(bench.emptied().folder / "data", phantoms, range(size))
        write_sheet(data / "labels.csv", ["file", "label", "patient"], rows)
        results["sizes"][str(size)] = measure(bench)
        print(size, results["sizes"][str(size)], flush=True)

    before, added = cached(bench), options.images // 100
    write_images(data, phantoms, range(options.images, options.images + added))
    again = bench.run("target-site", "predict", "--model", "adapted.pt")
    results["more"] = {"added": added, "encoded": cached(bench) - before} | again.figures
    save(options.results / "scale.json", results)
    shutil.rmtree(bench.folder)
    print(scale_table(results))


if __name__ == "__main__":
    main()
