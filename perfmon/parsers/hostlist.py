"""Slurm's short form for a list of hosts, such as gpu[01-04,07],rack[1-2]n[1-8]."""

import itertools
import math
import re

MAX_HOSTS = 20_000

_ENTRY = re.compile(r"(?:\[[^\[\]]*\]|[^,\s\[\]])+")
_RANGE = re.compile(r"\s*([0-9]{1,12})(?:-([0-9]{1,12}))?\s*")


def expand_hostlist(text: str) -> list[str]:
    """The names in their order, each once. Raises ValueError with the reason."""
    if re.search(r"[\[\]]", _ENTRY.sub("", text)):
        raise ValueError("its brackets do not pair up")
    hosts: list[str] = []
    for entry in _ENTRY.findall(text):
        parts = re.split(r"\[(.*?)\]", entry, flags=re.DOTALL)  # every second one was in brackets
        choices = [_numbers(part) if place % 2 else [part] for place, part in enumerate(parts)]
        _check_count(len(hosts) + math.prod(map(len, choices)))
        hosts += map("".join, itertools.product(*choices))
    return list(dict.fromkeys(hosts))


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError(f"[{part[:30]}] is not a number or a rising range")
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        _check_count(len(numbers) + len(span))
        numbers += (str(number).zfill(len(match[1])) for number in span)
    return numbers


def _check_count(count: int) -> None:
    if count > MAX_HOSTS:
        raise ValueError(f"it names more than the limit of {MAX_HOSTS:,} hosts")
