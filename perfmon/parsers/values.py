"""Single values as vendors' tools print them. Whatever is no plausible number is unknown."""

import json
import re
from typing import Any

MAX_PID = 1 << 22

_NUMBER = re.compile(
    r"[\s(]*(-?\d{1,20}(?:[.,]\d{1,20})?(?:[eE][-+]?\d{1,2})?)\s*[A-Za-z%°]{0,4}[\s)]*", re.ASCII
)
_PCI = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f])")


def number(value: object) -> float | None:
    """Such as 7, "71.5 W", "71,5" or "(1200Mhz)"; not "[N/A]" or "-"."""
    match = _NUMBER.fullmatch(str(value))
    return float(match[1].replace(",", ".")) if match else None


def amount(value: object, unit: int = 1) -> int | None:
    figure = number(value)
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
