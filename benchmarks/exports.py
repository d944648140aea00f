"""Does each network's default recipe export from each site, with no override?

An interrupted run carries on where it stopped.
"""

import json
import shutil
from typing import get_args

from benchmarks.papers.product import move_in
from benchmarks.sites import CT_SITES, DEFAULT_SITES, XRAY_SITES, modality_of
from benchmarks.timing import absolute, machine, markdown, parser_for, save
from shared.errors import Refusal
from shared.names import BackboneName
from source_site.export import export
from source_site.privacy.leakage import measure_leakage
from source_site.training import train


def attempt(options, site, backbone):
    work = options.work / "site"
    shutil.rmtree(work, ignore_errors=True)
    home = move_in("source", work / "source", options.cache)
    settings = {"modality": modality_of(site), "backbone": backbone, "steps": options.steps}
    run = train(options.sites / site, **settings).run
    try:
        export(out=work / "bundle.pt")
        refusal = ""
    except Refusal as error:
        refusal = str(error)
    aucs = [attack.auc.model_dump() for attack in measure_leakage(home, run).attacks]
    return {"refusal": refusal, "auc": max(aucs, key=lambda it: it["low"], default=None)}


def table(results):
    def cell(found):
        if not found:
            return "not run"
        auc = found["auc"] and "{value:.2f} ({low:.2f}–{high:.2f})".format(**found["auc"])
        return f"**stopped**: {auc}" if found["refusal"] else auc or "too few"

    sites = sorted({site for row in results.values() for site in row})
    rows = [[f"`{site}`", *(cell(it.get(site)) for it in results.values())] for site in sites]
    return markdown(["Site", *results], rows)


def main():
    parser = parser_for(__doc__, "exports")
    parser.add_argument("--sites", type=absolute, default=DEFAULT_SITES)
    parser.add_argument("--only", nargs="+", default=XRAY_SITES + CT_SITES, metavar="SITE")
    parser.add_argument("--backbones", nargs="+", default=get_args(BackboneName))
    parser.add_argument("--steps", type=int, help="shorten the recipe")
    parser.add_argument("--cache", type=absolute, help="a cache folder to share with other runs")
    options = parser.parse_args()

    path = options.results / "exports.json"
    results = json.loads(path.read_text()) if path.exists() else {"networks": {}}
    results["machine"] = machine()
    for backbone in options.backbones:
        name = f"{backbone}, {options.steps} steps" if options.steps else backbone
        found = results["networks"].setdefault(name, {})
        for site in options.only:
            if site not in found:
                found[site] = attempt(options, site, backbone)
                save(path, results)
    print(table(results["networks"]))


if __name__ == "__main__":
    main()
