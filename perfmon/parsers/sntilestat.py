"""sntilestat's table, whose layout is known, and the names of its figures in any other form."""

import re
from collections.abc import Mapping
from functools import lru_cache

from perfmon.parsers.values import number, percentage, process_id, words
from perfmon.samples.devices import Tile

FIGURES = ("idle", "exec", "pload", "aload", "chkpt", "quiesce")  # in the table's order
NEEDED = frozenset(FIGURES[:4])
LEVELS = ("xrdu", "rdu", "tile")
SYNONYMS = {
    "execute": "exec",
    "execution": "exec",
    "programload": "pload",
    "progload": "pload",
    "argumentload": "aload",
    "argload": "aload",
    "checkpoint": "chkpt",
    "processid": "pid",
    "username": "user",
    "cmd": "command",
    "cmdline": "command",
    "commandline": "command",
}

_PART = re.compile(r"(xrdu|rdu|tile)[_ -]?(\d{1,6})", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"(?<!\S)/?(?:[A-Za-z]{1,8}_\d{1,6}/){1,4}TILE_\d{1,6}(?!\S)", re.IGNORECASE | re.ASCII)


@lru_cache(maxsize=512)
def key_name(key: str) -> str:
    """`%Exec`, `exec_pct` and `percentExec` are all `exec`."""
    name = re.sub(r"percent(age)?|pct|[^a-z0-9]", "", key.lower())
    return SYNONYMS.get(name, name)


@lru_cache(maxsize=512)
def name_parts(text: str) -> Mapping[str, int]:
    """The numbers in a name such as /XRDU_0/RDU_1/TILE_3, by level."""
    return {level.lower(): int(digits) for level, digits in _PART.findall(text)}


def tile_name(parts: Mapping[str, int]) -> str:
    return "".join(f"/{level.upper()}_{parts[level]}" for level in LEVELS if level in parts)


def tile_rank(tile: Tile) -> tuple[int, ...]:
    return tuple(name_parts(tile.id).values())


def make_tile(name: str, fields: Mapping[str, object]) -> Tile:
    """`fields` are by their `key_name`."""
    idle, exec_, pload, aload, chkpt, quiesce = (_rounded(fields.get(figure)) for figure in FIGURES)
    pid = process_id(fields.get("pid"))
    user, command = (words(fields.get(key)) if pid else None for key in ("user", "command"))
    return Tile(name, idle, exec_, pload, aload, chkpt, quiesce, pid, user, command)


def _rounded(value: object) -> float | None:
    figure = percentage(value)
    return None if figure is None else round(figure, 1)


def is_table_header(line: str) -> bool:
    return {"tile", *NEEDED} <= {key_name(word) for word in line.split()[:12]}


def parse_table_row(line: str) -> tuple[str, Tile] | None:
    """What stands before the tile's name, which may be a timestamp, and the tile."""
    name = _NAME.search(line)
    cells = line[name.end() :].split(maxsplit=8) if name else []
    if not name or len(cells) < len(FIGURES) or all(number(cell) is None for cell in cells[:6]):
        return None
    fields = dict(zip((*FIGURES, "pid", "user", "command"), cells, strict=False))
    return line[: name.start()], make_tile(tile_name(name_parts(name[0])), fields)
