"""From what people write as a label to a class. A doubtful label never becomes one."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

LONGEST_LABEL = 1_000
LONGEST_CLASS = 100

_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[-_]+(?=[^\W_])|(?<=\d)[-_]+(?=[^\W\d_])")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
_BETWEEN_LABELS = re.compile(r"[;|,/&\n]|\+(?=\s*\w)|\s(?:and|or|vs\.?)\s", re.IGNORECASE)
_UNCERTAIN = re.compile(
    r"\?|^[#=]|^\W*$|^(?:-1|n/a|n\.a|na|nan|null|tbd|todo|unk|missing|not known|not sure)$"
    r"|\b(?:unknown|uncertain|unclear|unsure|unlabell?ed|pending|equivocal|indeterminate"
    r"|inconclusive|maybe|possibl[ey]|probabl[ey]|(?:un)?likely|suspect(?:ed)?)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class NoClass:
    reason: str


def label_key(label: str) -> str:
    """The same for labels that differ only in case or spacing, such as `Non COVID`, `non_covid`."""
    return _BETWEEN_WORDS.sub("", "".join(_plain(label).casefold().split()))


def _plain(label: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", label).split())
    text = re.sub("[\u2010-\u2014\u2212]", "-", text)
    text = text.rstrip(". ") or text
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] if number else text


def read_classes(
    labels: Iterable[str], mapping: Mapping[str, str], classes: Sequence[str] = ()
) -> dict[str, str | NoClass]:
    """Give each label its class, spelt as in `classes`, else as the sheet mostly spells it."""
    counts = Counter(labels)
    known = {label_key(name): name for name in classes}
    read = {label: _read(label, {**known, **mapping}) for label in counts}
    spellings: Counter[str] = Counter()
    for label, name in read.items():
        if isinstance(name, str):
            spellings[name] += counts[label]
    for name in sorted(spellings, key=lambda name: (-spellings[name], name.swapcase())):
        known.setdefault(label_key(name), name)
    return {
        label: known[label_key(name)] if isinstance(name, str) else name
        for label, name in read.items()
    }


def _read(label: str, mapping: Mapping[str, str]) -> str | NoClass:
    if len(label) > LONGEST_LABEL:
        return NoClass("the label is too long. Look for a quotation mark that is not closed.")
    whole = _plain(label)
    if label_key(label) in mapping or _UNCERTAIN.search(whole):
        parts = [whole]
    else:
        text = label if "\n" in label else whole
        parts = [_plain(part) for part in _BETWEEN_LABELS.split(text) if part.strip()]

    names = {}
    for part in parts:
        name = mapping.get(label_key(part))
        if name is None and _UNCERTAIN.search(part):
            return NoClass(f'"{whole}" is uncertain. Settle it, or give it a class with --map.')
        if name == "":
            return NoClass(f'"{part}" is dropped by the mapping.')
        names[label_key(name or part)] = name or part
    if len(names) != 1:
        mapped = all(label_key(part) in mapping for part in parts)
        several = " and ".join(f'"{name}"' for name in sorted(names.values()))
        return NoClass(
            f"the label means {several} at once. Keep one of them."
            if mapped
            else f'"{whole}" is several labels. Keep one, or give it a class with --map.'
        )
    (name,) = names.values()
    if len(name) > LONGEST_CLASS or not name.isprintable():
        return NoClass(f"the label is not plain text of up to {LONGEST_CLASS} characters.")
    return name
