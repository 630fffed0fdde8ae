"""`sntilestat --json`. Its keys and nesting are not public, so tiles are recognised by their shape.

A tile is an object with the idle, exec, pload and aload figures. Its name comes from its own fields,
from those of the objects around it, from the keys above it, or from its place in a list of tiles.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from perfmon.parsers.sntilestat import FIGURES, NEEDED, key_name, make_tile, name_parts, tile_name
from perfmon.parsers.values import amount, number, words
from perfmon.samples.devices import Tile

MAX_DEPTH = 12
HOLDER = ("pid", "user", "command")

_NAMING_KEY = re.compile(r"(xrdu|rdu|tile|)(?:device)?(?:id|index|idx|num|number|name|path|)")
_GROUP_KEY = re.compile(r"(xrdu|rdu|tile)(?:s|list|stats?|data|info|)")


class _Place(NamedTuple):
    """What the way down to a value says about it."""

    parts: Mapping[str, int]
    keys: tuple[str, ...] = ()
    level: str | None = None  # what the enclosing group holds: XRDUs, RDUs or tiles
    owner: Mapping[str, Any] | None = None  # the fields of the outermost object that belongs to one tile

    def under(self, key: str) -> "_Place":
        group = _GROUP_KEY.fullmatch(key_name(key))
        numbered = self.level and key.isdecimal() and len(key) < 7
        parts = {self.level: int(key)} if self.level and numbered else name_parts(key)
        level = group[1] if group else self.level if numbered else None
        return _Place({**self.parts, **parts}, (*self.keys, key), level, self.owner)


def find_tiles(document: object) -> list[Tile]:
    """Objects of the right shape but with no tile's name are totals, unless there is nothing else."""
    found = list(_walk(document, _Place({})))
    named = [make_tile(tile_name(place.parts), fields) for place, fields in found if "tile" in place.parts]
    return named or [
        make_tile(words(fields.get("name") or fields.get("id")) or "/" + "/".join(place.keys), fields)
        for place, fields in found
        if number(fields["exec"]) is not None
    ]


def _walk(value: object, place: _Place) -> Iterator[tuple[_Place, dict[str, Any]]]:
    if len(place.keys) > MAX_DEPTH:
        return
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _walk(item, place.under(str(position)))
    elif isinstance(value, dict):
        fields = {key_name(key): item for key, item in value.items()}
        parts = {**place.parts, **own_name(fields, place.level)}
        place = _Place(parts, place.keys, place.level, place.owner or (fields if "tile" in parts else None))
        if fields.keys() >= NEEDED:
            figures = {name: _bare(fields.get(name)) for name in FIGURES}
            yield place, fields | figures | _holder(place.owner or fields)
        else:
            for key, item in value.items():
                if isinstance(item, dict | list):
                    yield from _walk(item, place.under(key))


@lru_cache(maxsize=512)
def _named_level(key: str) -> str | None:
    """The level that a field names: empty for a plain `id` or `name`, None if it names nothing."""
    naming = _NAMING_KEY.fullmatch(key)
    return naming[1] if naming and key else None


def own_name(fields: Mapping[str, object], level: str | None = None) -> dict[str, int]:
    """The parts of a tile's name in fields such as `name`, `rdu_id` or, in a group of `level`, `id`."""
    parts: dict[str, int] = {}
    for key, value in fields.items():
        if (named := _named_level(key)) is not None and isinstance(value, str | int):
            count, of = amount(value), named or level
            parts.update({of: count} if of and count is not None else name_parts(str(value)))
    return parts


def _bare(figure: object) -> object:
    """The number in {"value": 7, "unit": "%"}."""
    return search(figure, "value") if isinstance(figure, dict) else figure


def _holder(tile: Mapping[str, Any]) -> dict[str, object]:
    flat = {dict, list}.isdisjoint(map(type, tile.values()))
    holder = {name: tile.get(name) if flat else search(tile, name) for name in HOLDER}
    if isinstance(holder["command"], list):
        holder["command"] = " ".join(map(str, holder["command"]))
    return holder


def search(value: object, *names: str, depth: int = 3) -> object:
    """The value under one of these keys, at most `depth` levels down."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key_name(key) in names and not isinstance(item, dict):
                return item
        value = list(value.values())
    if isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict | list) and (found := search(item, *names, depth=depth - 1)) is not None:
                return found
    return None


def find_platform(header: object) -> str | None:
    return words(search(header, "platform", "platformname"))
