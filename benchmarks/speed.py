"""Each command's speed, as a ratio to the published recipe's on this machine.

Every job is a whole process with an empty cache. An interrupted run carries on where it stopped.
"""

import json
import re
import shutil
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed_tables import speed_tables
from benchmarks.timing import Bench, absolute, machine, parser_for, save

_JOBS = "benchmarks.speed_jobs"
_PREDICTED = 2000
_SHOT_EPOCHS = 15


@dataclass(frozen=True)
class Rows:
    """Each public method measures one row. `yardstick` is in seconds an image."""

    work: Path
    sites: Path
    device: str
    yardstick: dict
    compared: int

    def train(self) -> dict:
        site = self.sites / "xray/c"
        command = "source-site", "train", "--data", site, "--modality", "xray"
        call = "source_site.training.train", site, None, "xray"
        row = self._both(_count(site), self.yardstick["train"], None, command, call)
        Bench(self.work / "job").run("source-site", "export", "--out", self.work / "default.pt")
        return row

    def adapt(self) -> dict:
        site = self.sites / "xray/b"
        bundle = self._trained("default.pt", "xray/c")
        command = "target-site", "adapt", "--model", bundle, "--data", site
        call = "target_site.adaptation.adapt", bundle, site
        return self._both(_count(site), self.yardstick["adapt"], bundle, command, call)

    def shot(self) -> dict:
        on_gpu = self.device != "cpu"
        site = self._images(None) if on_gpu else self.sites / "xray/b"
        epochs = _SHOT_EPOCHS if on_gpu else 1
        bundle = self._untrained("resnet50", "xray")
        command = "target-site", "adapt", "--model", bundle, "--data", site
        command += "--recipe", "shot", "--epochs", epochs
        call, keywords = ("target_site.adaptation.adapt", bundle, site), {"epochs": epochs}
        cost = self.yardstick["adapt"] * epochs / _SHOT_EPOCHS
        row = self._both(_count(site), cost, bundle, command, call, recipe="shot", **keywords)
        return row | keywords

    def predict(self) -> dict:
        site = self._images(_PREDICTED)
        bundle = self._trained("resnet50.pt", "xray/a", "--backbone", "resnet50")
        command = "target-site", "predict", "--model", bundle, "--data", site
        call = "target_site.prediction.predict", bundle, site
        row = self._both(_count(site), self.yardstick["predict"], bundle, command, call)
        if self.device == "cpu" and self.compared:
            bench = Bench(self.work / "job")
            row["onnx"] = bench.ask(f"{_JOBS}.beside_onnx_runtime", bundle, site, self.compared)
        return row

    def study(self) -> dict:
        bundle, studies = self._untrained("dinov2-small", "ct"), self.work / "studies"
        if not (studies / "written").exists():
            self._bench(None).call(f"{_JOBS}.write_studies", studies)
        first, second = studies / "0", studies / "1"
        cold = self._bench(bundle).run("target-site", "predict", "--model", bundle, "--data", first)
        warm = self._bench(bundle).ask(f"{_JOBS}.second_study", bundle, first, second)
        return {"cold": cold.figures, "warm": warm}

    def help(self) -> dict:
        programs = "source-site", "target-site", "bundle-audit", "two-site-demo"
        bench = self._bench(None)
        times = dict(each for program in programs for each in _help_seconds(bench, program))
        slowest = max(times, key=times.__getitem__)
        median = statistics.median(times.values())
        return {"commands": len(times), "median": median, "slowest": [slowest, times[slowest]]}

    def _both(self, images, cost, bundle, command, call, **keywords) -> dict:
        ways = {
            "command": self._bench(bundle).run(*command).figures,
            "python": self._bench(bundle).call(*call, **keywords).figures,
        }
        return {"images": images, "yardstick_seconds": round(images * cost, 2)} | ways

    def _bench(self, trusted: Path | None) -> Bench:
        bench = Bench(self.work / "job", self.device).emptied()
        if trusted:
            bench.trust(trusted)
        return bench

    def _trained(self, name: str, site: str, *options: str) -> Path:
        if not (self.work / name).exists():
            bench, data = self._bench(None), self.sites / site
            bench.run("source-site", "train", "--data", data, "--modality", "xray", *options)
            bench.run("source-site", "export", "--out", self.work / name)
        return self.work / name

    def _untrained(self, backbone: str, modality: str) -> Path:
        """Where the weights' values do not change the time."""
        bundle = self.work / f"untrained-{backbone}.pt"
        self._bench(None).call(f"{_JOBS}.write_untrained", bundle, backbone, modality)
        return bundle

    def _images(self, count: int | None) -> Path:
        """X-rays from every site but a, which trains the model that predicts them."""
        files = sorted(it for it in self.sites.glob("xray/*/images/*") if it.parts[-3] != "a")
        count, folder = min(count or len(files), len(files)), self.work / "images"
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "images").mkdir(parents=True)
        for index in range(count):
            file = files[index * len(files) // count]
            shutil.copyfile(file, folder / "images" / f"{index:05}{file.suffix}")
        return folder


def _count(site: Path) -> int:
    return sum(1 for _ in (site / "images").iterdir())


def _help_seconds(bench: Bench, *words: str) -> Iterator[tuple[str, float]]:
    finished = bench.run(*words, "--help")
    yield " ".join(words), round(finished.seconds, 2)
    listed = finished.output.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\S+)", listed, re.MULTILINE):
        yield from _help_seconds(bench, *words, command)


def main() -> None:
    names = [name for name in vars(Rows) if not name.startswith("_")]
    parser = parser_for(__doc__, "speed")
    parser.add_argument("--sites", type=absolute, default="../shared/data/sites", metavar="DIR")
    parser.add_argument("--yardstick", type=absolute, default="../shared/tools/yardstick.py")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="ROW")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--compared", type=int, default=400, help="images that ONNX Runtime predicts; 0 for none"
    )
    options = parser.parse_args()
    path = options.results / ("speed.json" if options.device == "cpu" else "speed-cuda.json")
    results = json.loads(path.read_text()) if path.exists() else {}
    if results.get("machine") != machine():
        results = {"machine": machine(), "rows": {}}
    if not results.setdefault("unfinished", []):
        for stale in options.work.glob("*.pt"):
            stale.unlink()

    bench = Bench(options.work / "job", options.device).emptied()
    if options.device == "cuda":
        results |= bench.ask(f"{_JOBS}.gpu")
    yardstick = json.loads(bench.time([sys.executable, str(options.yardstick)]).output)
    rows = Rows(options.work, options.sites, options.device, yardstick, options.compared)
    results["unfinished"] = [
        it for it in results["unfinished"] if it in options.only
    ] or options.only
    while results["unfinished"]:
        name = results["unfinished"][0]
        print(f"Timing {name}.", file=sys.stderr, flush=True)
        results["rows"][name] = getattr(rows, name)()
        results["unfinished"] = results["unfinished"][1:]
        save(path, results)
    print(speed_tables(results))


if __name__ == "__main__":
    main()
