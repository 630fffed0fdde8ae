"""Other people's text, made safe to print and fitted to a terminal's cells."""

import re
import unicodedata
from functools import lru_cache

# Anything but Latin letters and the glyphs that the screen is drawn with, which take one cell each.
_MAYBE_ODD = re.compile("[^\x00-\u02ff\u2010-\u2027\u2190-\u21ff\u2500-\u25fc\u2800-\u28ff]")


def plain(text: str) -> str:
    """Replace whatever a terminal would act on (escape codes, newlines, direction marks)."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


@lru_cache(maxsize=1024)
def _char_width(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def width(text: str) -> int:
    """How many cells `text` takes."""
    return len(text) if text.isascii() or not _MAYBE_ODD.search(text) else sum(map(_char_width, text))


def clip(text: str, cells: int) -> str:
    """Cut `text` to at most `cells` cells, with an ellipsis where something is left out."""
    if width(text) <= cells:
        return text
    if cells <= 0:
        return ""
    kept = text[: cells - 1]
    while width(kept) >= cells:
        kept = kept[:-1]
    return kept + "…"


def plural(count: float, noun: str) -> str:
    return f"{count:g} {noun}" if count == 1 else f"{count:g} {noun}s"


_ASCII = {
    **dict(zip("┌┐┘┤╭╮╰╯├└─│━▌·●◆…–×°", "+++|++++|`-|=|.*#~-x ", strict=True)),
    **dict(zip("▁▂▃▄▅▆▇█▒▸▾▶‖←→↑↓■┬", "_:-=+###=>v>|<>^v#+", strict=True)),
    **{chr(0x2800 + dots): " ..::####"[dots.bit_count()] for dots in range(256)},
}


def to_ascii(words: str) -> str:
    """The same number of cells, in ASCII."""
    if words.isascii():
        return words
    return "".join(char if char.isascii() else _ASCII.get(char) or "?" * width(char) for char in words)
