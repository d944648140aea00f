"""The `source-site` command."""

from shared.console.frame import DISCLAIMER, new_app, run
from source_site.cli import cache, export, keys, log, pull, scan, service, train

_SUMMARY = "Train a chest CT or X-ray classifier, and export it as a signed bundle."
_EXAMPLE = "Example: source-site train --data scans && source-site export"


def main() -> None:
    app = new_app(f"{_SUMMARY}\n\n{DISCLAIMER}\n\n{_EXAMPLE}")
    for module in (pull, scan, train, export, keys, service, log, cache):
        app.add_typer(module.app)
    run(app)
