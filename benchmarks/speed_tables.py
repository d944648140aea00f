"""The tables of docs/speed.md, from the results files: `python -m benchmarks.speed_tables`."""

import json
import re

from benchmarks.timing import HERE, markdown, parser_for

_TITLES = {
    "adapt": "`adapt`, default, on `xray/b`",
    "train": "`train`, default, on `xray/c`",
    "shot": "`adapt --recipe shot`, ResNet-50",
    "predict": "`predict`, ResNet-50",
}
_AIMS = {"adapt": 100, "train": 40, "shot": 3, "predict": 5}
_UNMEASURED = "Not measured."
_MILLION = 1_000_000


def speed_tables(results: dict) -> str:
    rows, on_gpu = results["rows"], "gpu" in results
    header = ["Work", "Images", "Yardstick", "Command", "Python", "Peak memory", "Aim"]
    lines = [_ratios(name, rows[name], on_gpu) for name in _TITLES if name in rows]
    parts = [f"On {results['gpu'] + '; ' if on_gpu else ''}{results['machine']}."]
    parts += [markdown(header, lines)] if lines else []
    others = []
    if onnx := rows.get("predict", {}).get("onnx"):
        ours = rows["predict"]["images"] / rows["predict"]["command"]["seconds"]
        theirs = onnx["images_a_second"]
        beside = f"{ours:.0f} against {theirs:.0f} images a second: {_verdict(ours / theirs, 2)}"
        same = (f"{name} {it[0]:,} of {it[1]:,}" for name, it in onnx["agreement"].items())
        others += [
            [f"`predict` against ONNX Runtime {onnx['version']} in float32", beside],
            ["Its classes that `predict` repeats", ", ".join(same)],
        ]
    if study := rows.get("study"):
        cold = f"{study['cold']['seconds']:.1f} s, {_gigabytes(study['cold'])}"
        others += [
            ["One CT study of 300 slices, from a cold start", cold],
            ["The same in a running process", f"{study['warm']['seconds']:.1f} s"],
        ]
    if helps := rows.get("help"):
        name, slowest = helps["slowest"]
        times = f"median {helps['median']:.2f} s, slowest {slowest:.2f} s (`{name}`)"
        others.append([f"`--help` of all {helps['commands']} commands; aim: under 0.5 s", times])
    return "\n\n".join(parts + ([markdown(["Work", "Result"], others)] if others else []))


def scale_table(results: dict) -> str:
    sizes, rows = results["sizes"], []
    small, large = sorted(sizes, key=int)
    for name in ("train", "adapt", "predict"):
        cells = [
            f"{sizes[n][name]['cpu_seconds']:.0f} s, {_gigabytes(sizes[n][name])}" for n in sizes
        ]
        growth = sizes[large][name]["cpu_seconds"] / sizes[small][name]["cpu_seconds"]
        rows.append([f"`{name}`", *cells, f"{growth:.1f}×"])
    more = results["more"]
    table = markdown(["Work", *(f"{int(n):,} images" for n in sizes), "Time grew"], rows)
    return (
        f"On {results['machine']}.\n\n{table}\n\nWith {more['added']:,} more images, `predict` "
        f"encoded {more['encoded']:,} and took {more['cpu_seconds']:.0f} s."
    )


def survival_table(results: dict) -> str:
    header = ["Command", "Kills", "Same result", "Stray files", "Second run, after a late kill"]
    rows = [
        [
            f"`{name}`",
            it["kills"],
            it["same"],
            it["stray"],
            f"{it['late_share']:.0%} of a whole run",
        ]
        for name, it in results["commands"].items()
    ]
    size = f"{results['images']:,} images and {results['steps']:,} steps"
    return f"With the tiny network, `--recipe shot`, {size}.\n\n{markdown(header, rows)}"


def million_table(results: dict) -> str:
    rows = results["rows"]
    if not {"adapt", "predict", "study"} <= rows.keys():
        return _UNMEASURED
    seconds = {
        "X-rays, default network": rows["adapt"]["command"]["seconds"] / rows["adapt"]["images"],
        "X-rays, ResNet-50": rows["predict"]["command"]["seconds"] / rows["predict"]["images"],
        "CT studies of 300 slices, default network": rows["study"]["warm"]["seconds"],
    }
    cores = int(re.findall(r"(\d+) core", results["machine"])[0])
    lines = [
        [
            name,
            f"{each:.3g} s",
            *(f"{each * _MILLION * cores / n / 3600:,.1f}" for n in (cores, 64)),
        ]
        for name, each in seconds.items()
    ]
    return markdown(["A million", "Each", f"Hours on {cores} cores", "Hours on 64 cores"], lines)


def _ratios(name: str, row: dict, on_gpu: bool) -> list[object]:
    def cell(way: str) -> str:
        return f"{row[way]['seconds']:.1f} s, **{ratio(way):.1f}×**"

    def ratio(way: str) -> float:
        return row["yardstick_seconds"] / row[way]["seconds"]

    title = _TITLES[name] + (f", `--epochs {row['epochs']}`" if "epochs" in row else "")
    met = "met" if ratio("command") >= _AIMS[name] else "missed"
    aim = "" if on_gpu and name != "shot" else f"{_AIMS[name]}×, {met}"
    cells = [f"{row['images']:,}", f"{row['yardstick_seconds']:,.0f} s"]
    return [title, *cells, cell("command"), cell("python"), _gigabytes(row["command"]), aim]


def _verdict(ratio: float, aim: float) -> str:
    return f"**{ratio:.1f}×** (aim {aim}×, {'met' if ratio >= aim else 'missed'})"


def _gigabytes(figures: dict) -> str:
    return f"{figures['peak_megabytes'] / 1000:.1f} GB"


_SECTIONS = {
    "speed": ("speed.json", speed_tables),
    "gpu": ("speed-cuda.json", speed_tables),
    "scale": ("scale.json", scale_table),
    "survival": ("survival.json", survival_table),
    "million": ("speed.json", million_table),
}


def main() -> None:
    results = parser_for(__doc__, "speed").parse_args().results
    page = HERE.parent / "docs" / "speed.md"
    text = page.read_text()
    for name, (file, render) in _SECTIONS.items():
        table = "**This path has not been run on a GPU.**" if name == "gpu" else _UNMEASURED
        if (results / file).exists():
            table = render(json.loads((results / file).read_text()))
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        text = before + start + table + rest[rest.index(f"\n<!-- /{name} -->") :]
    page.write_text(text)


if __name__ == "__main__":
    main()
