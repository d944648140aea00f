"""Shares as people type them: 95%, 0.95 or 0,95."""

from shared.errors import WrongUsage


def share(option: str, text: str) -> float:
    if (value := _parsed(text)) is None:
        raise WrongUsage(f"{option} {text} is not understood. Write it as 95% or 0.95.")
    return value


def class_share(option: str, text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    if not name.strip() or (value := _parsed(number)) is None:
        raise WrongUsage(f"{option} {text} is not understood. Write it as CLASS=95% or CLASS=0.95.")
    return name.strip(), value


def _parsed(text: str) -> float | None:
    number = text.strip().replace(",", ".")
    try:
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        return None
    return value if 0 <= value <= 1 else None
