"""`bundle-audit`. It needs numpy, pydantic, cryptography and typer, and nothing of a site's."""
