"""Single values as vendors' tools print them. Whatever is no plausible number is unknown."""

import json
import re
from typing import Any

MAX_PID = 1 << 22

_NUMBER = re.compile(r"[\s(']*([-+]?\d[\d.,'’\s]{0,40}?(?:[eE][-+]?\d{1,2})?)\s?[A-Za-z%°]{0,4}[\s)]*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")
_PCI = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])")


def number(value: object, whole: bool = False) -> float | None:
    """Such as 7, "71.5 W", "71,5" or "(1200Mhz)"; not "[N/A]" or "-".

    Where the tool prints only `whole` numbers, the mark in 81,559 or 81.559 is a spreadsheet's grouping.
    """
    if type(value) is float or type(value) is int:
        return float(value) if -1e30 < value < 1e30 else None
    text = str(value)[:100]
    if text.isdecimal():
        return float(text)
    match = _NUMBER.fullmatch(text)
    if not match:
        return None
    digits = re.sub(r"['’\s](?=\d{3})", "", match[1])
    if whole and _THOUSANDS.fullmatch(digits):
        digits = digits.replace(",", "").replace(".", "")
    elif "," in digits and "." in digits:  # the first is the grouping
        digits = digits.replace(min(",.", key=digits.index), "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return None


def amount(value: object, unit: int = 1) -> int | None:
    """A whole number of units that is not negative."""
    figure = number(value, whole=True)
    return None if figure is None or not 0 <= figure * unit < 2**63 else round(figure * unit)


def percentage(value: object) -> float | None:
    figure = number(value)
    return figure if figure is not None and 0 <= figure <= 100 else None


def process_id(value: object) -> int | None:
    pid = amount(value)
    return pid if pid and pid <= MAX_PID else None


def words(value: object) -> str | None:
    """Text, unless it is a tool's way of saying that it has none."""
    text = value.strip() if isinstance(value, str) else ""
    missing = text.lower() in ("", "-", "n/a", "unknown") or (text[0], text[-1]) == ("[", "]")
    return None if missing else text


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]{0,40}m", "", text)


def pci_address(value: object) -> str | None:
    """In the form that sysfs uses, 0000:0a:00.0."""
    match = _PCI.fullmatch(str(value).strip().lower())
    return f"{int(match[1], 16):04x}:{match[2]}" if match else None


def json_document(text: str) -> Any:
    """The first JSON object, or list of objects, in `text`, which may have warnings around it."""
    start = re.search(r'(\[\s{0,99})?\{\s{0,99}"', text)
    try:
        return json.JSONDecoder().raw_decode(text, start.start())[0] if start else None
    except (ValueError, RecursionError):
        return None


def field(document: object, *keys: str) -> object:
    """What lies at that path through JSON objects, or None."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def items(document: object, key: str) -> list[object]:
    """The list under that key of a JSON object, or an empty one."""
    found = field(document, key)
    return found if isinstance(found, list) else []
