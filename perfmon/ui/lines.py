"""Styled lines of text, and the few ways in which they are laid out."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache

from perfmon import text

Span = tuple[str, str]  # text, and a style's name from the palette
Line = list[Span]


def width_of(line: Iterable[Span]) -> int:
    return text.width("".join([words for words, _ in line]))


def fit(line: Sequence[Span], width: int, *, right: bool = False) -> Line:
    """Cut or pad to exactly `width` cells. Everything drawn passes here, and so is made plain here."""
    whole = "".join([words for words, _ in line])
    if not whole.isprintable():
        return fit([(text.plain(words), style) for words, style in line], width, right=right)
    spare = width - text.width(whole)
    if spare >= 0:
        padding = [(" " * spare, "")] if spare else []
        return [*padding, *line] if right else [*line, *padding]
    kept: Line = []
    for words, style in line:
        cells = text.width(words)
        if cells >= width:
            cut = text.clip(words + " ", width) if words.strip() else " " * max(0, width)
            return [*kept, (cut + " " * (width - text.width(cut)), style)]
        kept.append((words, style))
        width -= cells
    return kept


def spread(left: Line, right: Line, width: int) -> Line:
    """`left` gives way to `right`."""
    room = width - width_of(right)
    return [*fit(left, room), *right] if room > 0 else fit(left, width)


def joined(parts: Iterable[Line], width: int, gap: str = "  ") -> Line:
    """As many of `parts` as fit, whole."""
    line: Line = []
    for part in parts:
        longer = [*line, (gap, "dim"), *part] if line else part
        if part and width_of(longer) <= width:
            line = longer
    return line


def flowed(parts: Iterable[Line], width: int, gap: str = "  ") -> list[Line]:
    lines: list[Line] = []
    for part in parts:
        if lines and width_of(lines[-1]) + len(gap) + width_of(part) <= width:
            lines[-1] = [*lines[-1], (gap, "dim"), *part]
        else:
            lines.append(part)
    return lines


@lru_cache(maxsize=64)
def wrap(words: str, width: int) -> tuple[str, ...]:
    words = text.plain(words)
    if text.width(words) <= width:
        return (words,)
    return tuple(textwrap.wrap(words, max(1, width), break_on_hyphens=False)) or ("",)


def block(lines: Sequence[Line], width: int, height: int) -> list[Line]:
    height = max(0, height)
    return [fit(line, width) for line in lines[:height]] + [[(" " * width, "")]] * (height - len(lines))


def beside(*blocks: Sequence[Line]) -> list[Line]:
    return [[span for line in row for span in line] for row in zip(*blocks, strict=True)]


def rule(title: Line, note: Line, width: int, ends: str) -> Line:
    """A panel's edge, with its title at the left and, if there is room, a note at the right."""
    room = width - 4
    left = [(" ", ""), *title, (" ", "")] if title else []
    right = [(" ", ""), *note, (" ", "")] if note else []
    if width_of(left) + width_of(right) > room:
        right = []
        left = fit(left, min(room, width_of(left)))
    fill = "─" * (room - width_of(left) - width_of(right))
    return fit([(ends[0] + "─", "frame"), *left, (fill, "frame"), *right, ("─" + ends[1], "frame")], width)


class Panel:
    """A titled box. A tight one has only its top edge, which saves a row and two columns."""

    def __init__(self, width: int, tight: bool) -> None:
        self.width, self.tight = width, tight
        self.inner = max(1, width - (2 if tight else 4))
        self.edges = 1 if tight else 2

    def draw(
        self, title: Line, body: Sequence[Line], height: int | None = None, note: Line | None = None
    ) -> list[Line]:
        rows = len(body) if height is None else height - self.edges
        left, right = ((" ", ""), (" ", "")) if self.tight else (("│ ", "frame"), (" │", "frame"))
        lines = [rule(title, note or [], self.width, "──" if self.tight else "╭╮")]
        lines += [[left, *line, right] for line in block(body, self.inner, rows)]
        if not self.tight:
            lines.append([("╰" + "─" * (self.width - 2) + "╯", "frame")])
        return lines[:height]


def window(count: int, chosen: int, rows: int) -> range:
    """The rows of a list to show, so that the chosen one is among them."""
    first = max(0, min(chosen - rows // 2, count - rows))
    return range(first, min(count, first + max(0, rows)))


def merged(line: Iterable[Span]) -> Line:
    """The same line in as few spans as can be: each costs the terminal two escape codes."""
    spans: Line = []
    for words, style in line:
        if not words:
            continue
        if spans and (style == spans[-1][1] or (words.isspace() and not _fills(style, spans[-1][1]))):
            spans[-1] = (spans[-1][0] + words, spans[-1][1])
        else:
            spans.append((words, style))
    return spans


def _fills(*styles: str) -> bool:
    """Whether one of them colours a space too."""
    return any(style == "chosen" or style.endswith("badge") for style in styles)


def word_at(line: Line, x: int) -> str | None:
    """The word at that cell or, in a gap, the one before it."""
    whole = "".join(words for words, _ in line)
    found = [match[0] for match in re.finditer(r"\S+", whole) if match.start() <= x]
    return found[-1] if found else None
