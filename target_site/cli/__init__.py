"""The `target-site` command."""

from shared.console.frame import DISCLAIMER, new_app, run
from target_site.cli import (
    adapt,
    cache,
    calibrate,
    evaluate,
    explain,
    keys,
    log,
    models,
    predict,
    pull,
    scan,
    service,
    trust,
)

_SUMMARY = "Verify another hospital's model, adapt it to this site's scans, and predict."
_EXAMPLE = "Example: target-site adapt --model bundle.pt --data scans"


def main() -> None:
    app = new_app(f"{_SUMMARY}\n\n{DISCLAIMER}\n\n{_EXAMPLE}")
    for module in (
        pull,
        scan,
        trust,
        adapt,
        predict,
        evaluate,
        calibrate,
        explain,
        models,
        service,
        keys,
        log,
        cache,
    ):
        app.add_typer(module.app)
    run(app)
