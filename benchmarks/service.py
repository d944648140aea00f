"""Time and server memory to deliver a ResNet-50 bundle to one, two and eight hospitals."""

import argparse
import json
import os
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from shared.bundle.store import kept_path
from tests.service.deployment import Hospital, Source, descendants, wait_until
from tests.service.proxy import Proxy

HERE = Path(__file__).parent


def resident_megabytes(pid: int) -> float:
    """Of `serve`, the SuperLink and nginx together."""
    pages = 0
    for each in (pid, *descendants(pid)):
        with suppress(OSError):
            pages += int(Path(f"/proc/{each}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(nodes: int, slow_megabits: float | None = None) -> dict:
    """From `publish` until the source has each receipt that says verified. With `slow_megabits`,
    the last hospital is behind a link of that speed. None has scans, so none adapts for long."""
    folder = HERE / "work" / "service"
    shutil.rmtree(folder, ignore_errors=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        source = stack.enter_context(Source(folder / "source")).start()
        bundle = source.sign("resnet50")
        hospitals = [Hospital(f"H{n}", folder / f"H{n}", source) for n in range(nodes)]
        if slow_megabits:
            proxy = stack.enter_context(Proxy(source.port))
            proxy.bits_per_second = slow_megabits * 1e6
            hospitals[-1].accept(source, proxy=proxy.url)
        for hospital in hospitals:
            hospital.pin(source, bundle)
            source.enrol(hospital)
            stack.enter_context(hospital).start()
        wait_until(lambda: all(it.online for it in source.status().hospitals), "all connect")

        idle = peak = resident_megabytes(source.process.pid)
        seconds, start = {}, time.monotonic()
        source.publish()

        def all_have_it() -> bool:
            nonlocal peak
            peak = max(peak, resident_megabytes(source.process.pid))
            for it in source.status().hospitals:
                if it.holds == bundle.identity:
                    seconds.setdefault(it.name, round(time.monotonic() - start, 1))
            return len(seconds) == nodes

        wait_until(all_have_it, "all have verified it", seconds=3600)
        for hospital in hospitals:
            if kept_path(hospital.home, bundle.identity).read_bytes() != bundle.content:
                raise SystemExit(f"{hospital.name} holds other bytes than were sent")
    return {
        "hospitals": nodes,
        "slow_megabits": slow_megabits,
        "bundle_megabytes": round(len(bundle.content) / 1e6),
        "first_seconds": min(seconds.values()),
        "last_seconds": max(seconds.values()),
        "idle_megabytes": round(idle),
        "peak_megabytes": round(peak),
        "cores": os.cpu_count(),
        "load_average": round(os.getloadavg()[0], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="*", default=[1, 2, 8])
    parser.add_argument(
        "--slow-link", action="store_true", help="Also two hospitals, one at 2 Mbit/s: 7 minutes."
    )
    options = parser.parse_args()
    rows = [measure(nodes) for nodes in options.nodes]
    if options.slow_link:
        rows.append(measure(2, slow_megabits=2))
    # Rows that were not measured this time are kept.
    saved = HERE / "results" / "service.json"
    earlier = json.loads(saved.read_text())["runs"] if saved.exists() else []
    latest = {(row["slow_megabits"] or 0, row["hospitals"]): row for row in earlier + rows}
    rows = [latest[key] for key in sorted(latest)]
    saved.parent.mkdir(exist_ok=True)
    saved.write_text(json.dumps({"runs": rows}, indent=2) + "\n")
    print("| Hospitals | First has it | Last has it | Server, idle | Server, peak |")
    print("|---|---|---|---|---|")
    for row in rows:
        slow = f", one at {row['slow_megabits']} Mbit/s" if row["slow_megabits"] else ""
        print(
            f"| {row['hospitals']}{slow} | {row['first_seconds']:.0f} s "
            f"| {row['last_seconds']:.0f} s | {row['idle_megabytes']} MB "
            f"| {row['peak_megabytes']} MB |"
        )


if __name__ == "__main__":
    main()
