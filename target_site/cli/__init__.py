"""The `target-site` command."""

import importlib
import pkgutil

from shared.console.frame import DISCLAIMER, new_app, run


def main() -> None:
    app = new_app(f"The target hospital's commands. {DISCLAIMER}")
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        app.add_typer(importlib.import_module(f"{__name__}.{module.name}").app)
    run(app)
