"""The escape codes that turn one screenful into the next. Only what changed is sent."""

from collections.abc import Mapping, Sequence

from perfmon import text
from perfmon.ui.lines import Line

Placed = tuple[int, str, str]  # column, text, style


def _placed(line: Line) -> list[Placed]:
    placed, x = [], 0
    for words, style in line:
        if words:
            placed.append((x, words, style))
            x += text.width(words)
    return placed


def _changed_part(words: str, old: str) -> tuple[int, str]:
    """Where two texts of one length begin to differ, and the stretch that does."""
    if (
        len(words) != len(old)
        or len(words) < 12
        or len(words) != text.width(words)
        or len(old) != text.width(old)
    ):
        return 0, words
    first, last = 0, len(words)
    while words[first : first + 8] == old[first : first + 8]:
        first += 8
    while last - 8 > first and words[last - 8 : last] == old[last - 8 : last]:
        last -= 8
    return first, words[first:last]


class Patcher:
    def __init__(self, codes: Mapping[str, str]) -> None:
        self._codes = codes
        self._lines: Sequence[Line] = ()
        self._placed: dict[int, list[Placed]] = {}

    def forget(self) -> None:
        """The next patch repaints everything."""
        self._lines, self._placed = (), {}

    def patch(self, lines: Sequence[Line]) -> str:
        out, current = [], None
        for y, line in enumerate(lines):
            if y < len(self._lines) and line == self._lines[y]:
                continue
            old = {x: (words, style) for x, words, style in self._placed.get(y, ())}
            self._placed[y] = _placed(line)
            cursor = -1
            for x, words, style in self._placed[y]:
                before = old.get(x)
                if before and before[1] == style:
                    if before[0] == words:
                        continue
                    skipped, words = _changed_part(words, before[0])
                    x += skipped
                if x != cursor:
                    out.append(f"\x1b[{y + 1};{x + 1}H")
                if style != current:
                    out.append(self._codes[style])
                    current = style
                out.append(words)
                cursor = x + text.width(words)
        self._lines = lines
        return "".join([*out, "\x1b[0m"]) if out else ""
