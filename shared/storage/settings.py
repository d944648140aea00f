"""`settings.toml` in the site's folder. A mistake in it is refused, never passed over."""

import re
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from shared.bundle.card import Statements
from shared.errors import Refusal
from shared.imaging.options import ReadOptions
from shared.pacs.options import PacsOptions
from shared.schema import Record
from shared.sheets.options import SheetOptions
from shared.storage.home import Home
from shared.storage.text import read_text

SETTINGS_FILE = "settings.toml"
MOST_BYTES = 1_000_000

_BACKSLASH_ADVICE = r"Put a path with backslashes in single quotes, as in 'D:\scans'."


def _share(value: object) -> object:
    if isinstance(value, str) and (percent := re.fullmatch(r"\s*(\d+([.,]\d+)?)\s*%\s*", value)):
        return float(percent[1].replace(",", ".")) / 100
    if isinstance(value, int | float) and value > 1:
        raise ValueError('a share is at most 1, as in 0.05 or "5%"')
    return value


class Settings(Record):
    format_version: Literal[1] = 1
    data: Path | None = None
    cache_gigabytes: Annotated[float, Field(ge=0)] = 20
    expected_mix: dict[str, Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]] = Field(
        default_factory=dict
    )
    """The share of this site's cases that is expected in each class named."""
    reading: ReadOptions = ReadOptions()
    sheet: SheetOptions = SheetOptions()
    card: Statements = Statements()
    pacs: PacsOptions = PacsOptions()

    @field_validator("expected_mix")
    @classmethod
    def _is_at_most_everyone(cls, mix: dict[str, float]) -> dict[str, float]:
        # Shares that were rounded, such as 34%, 34% and 33%, may add up to a little more.
        if sum(mix.values()) > 1.02:
            raise ValueError("the shares add up to more than 100%")
        return mix


def load_settings(home: Home) -> Settings:
    """Read the site's settings; without a file, the defaults."""
    path = home.root / SETTINGS_FILE
    if path.exists():
        return read_settings(path)
    if (misnamed := path.with_name(f"{SETTINGS_FILE}.txt")).exists():
        raise Refusal(f"{misnamed} has an extra .txt in its name. Rename it to {SETTINGS_FILE}.")
    return Settings()


def data_folder(settings: Settings, data: Path | None) -> Path:
    return data or settings.data or Path("data")


def read_settings(path: Path) -> Settings:
    if path.stat().st_size > MOST_BYTES:
        raise Refusal(f"{path} is over {MOST_BYTES:,} bytes, too large to be settings.")
    try:
        return Settings.model_validate(_tidied(_parsed(path), Settings, path, ""))
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()
        ]
        raise Refusal(f"{path}: {'; '.join(faults)}. Correct it or remove it.") from None


def _parsed(path: Path) -> dict[str, Any]:
    lines = read_text(path).splitlines()
    try:
        return tomllib.loads("\n".join(lines) + "\n")
    except RecursionError:
        raise Refusal(f"{path} is nested too deeply to be settings.") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1] if place else ""
        advice = 'Write each setting as name = "value", once.'
        if "\\" in line:
            advice = _BACKSLASH_ADVICE
        elif re.search("[\u2018\u2019\u201c-\u201e]", line):
            advice = "Replace the curly quotes with straight ones."
        elif "\xa0" in line:
            advice = "That line holds a no-break space. Type its spaces again."
        raise Refusal(f"{path} is not valid TOML: {error}. {advice}") from None


def _tidied(table: dict[str, Any], model: type[Record], path: Path, prefix: str) -> dict[str, Any]:
    """Spell names and choices as the schema does, and anchor paths at the settings file."""
    tidy: dict[str, Any] = {}
    for written, value in table.items():
        name = re.sub(r"[\s-]+", "_", written.strip().lower())
        if name not in model.model_fields:
            raise Refusal(f"{path}: there is no setting {prefix}{written}. {_hint(name, model)}")
        if name in tidy:
            raise Refusal(f"{path}: {prefix}{name} is set twice. Keep one of them.")
        kind = model.model_fields[name].annotation
        kinds = (kind, *get_args(kind))
        if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Record):
            value = _tidied(value, kind, path, f"{prefix}{name}.")
        elif isinstance(value, dict) and name == "columns":
            value = {role.strip().lower(): header for role, header in value.items()}
        elif isinstance(value, str):
            value = value.strip()
            if not value:
                continue
            if Path in kinds:
                if not value.isprintable():
                    raise Refusal(f"{path}: {prefix}{name} holds an escape. {_BACKSLASH_ADVICE}")
                value = path.parent / Path(value).expanduser()
            elif any(get_origin(each) is Literal for each in kinds):
                value = value.lower().replace("x-ray", "xray")
        tidy[name] = value
    return tidy


def _hint(name: str, model: type[Record]) -> str:
    if name in ("password", "token"):
        return f"Keep the secret in a file of its own, and name that as {name}_file under [pacs]."
    if name in Settings.model_fields:
        return "Move it above the first [section]."
    for section, field in Settings.model_fields.items():
        if name in getattr(field.annotation, "model_fields", ()):
            return f"Move it under [{section}]."
    if close := get_close_matches(name, model.model_fields, n=1):
        return f"Did you mean {close[0]}?"
    return f"The settings here are {', '.join(model.model_fields)}."
