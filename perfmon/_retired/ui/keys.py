"""The line of keys and tabs."""

from collections.abc import Sequence

from perfmon.ui.lines import Line, joined, spread, width_of

TABS_WIDTH = 130  # a narrower terminal names only the current view


def key_line(keys: Sequence[tuple[str, str]], tabs: Sequence[str], current: str, width: int) -> Line:
    hints = ([(key, "accent bold"), (f" {action}", "dim")] for key, action in keys)
    names: Line = [(f" {name} ", "chosen" if name == current else "dim") for name in tabs]
    if width < TABS_WIDTH:
        names = [(f" {current} ", "chosen")] if current in tabs and current != tabs[0] else []
    return spread([(" ", ""), *joined(hints, width - width_of(names) - 2)], names, width)


def tab_at(tabs: Sequence[str], x: int, width: int) -> str | None:
    cells = [name for name in tabs for _ in f" {name} "]
    return cells[x - width] if width >= TABS_WIDTH and -len(cells) <= x - width < 0 else None
