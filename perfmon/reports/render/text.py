"""A document as plain text, on one screen."""

import re
import textwrap
from collections.abc import Sequence
from itertools import product

from perfmon.reports.document import Block, Chart, Document, Facts, Shares, Table, Tree, Verdict
from perfmon.reports.figures import digits, known
from perfmon.reports.render.axes import Axis, lay_out
from perfmon.text import clip, plain, width
from perfmon.units import share

COLUMNS = 80
SCREEN_LINES = 23  # and one for the prompt
LABEL_CELLS = 14
BAR_CELLS = 20
PLOT_LINES = 15
FEWEST_ROWS = 3
STALL_MARK = "━"
LEVELS = "▁▂▃▄▅▆▇█"


def render_text(document: Document, *, full: bool = False, lines: int = SCREEN_LINES) -> str:
    """Unless `full`, leave out the details and shorten the tables until the text fits in `lines`."""
    blocks = [block for block in document.blocks if full or not block.detail]
    head = [_heading(document), *_verdict(document.verdict)]
    if full:
        parts = [_block(block, None) for block in blocks]
        return _join([head, *parts], spaced=True)
    # A plot that the user asked for follows the screen, and squeezes nothing on it.
    plots = [_plot(block) for block in blocks if isinstance(block, Chart) and not block.bars]
    blocks = [block for block in blocks if not isinstance(block, Chart) or block.bars]
    # Tables give way first, then the blank lines, and only then the shares.
    for spaced, most_rows in product((True, False), range(lines, FEWEST_ROWS - 1, -1)):
        kept = {Table: most_rows if spaced else FEWEST_ROWS, Shares: lines if spaced else most_rows}
        parts = [head, *filter(None, (_block(block, kept.get(type(block), lines)) for block in blocks))]
        if sum(map(len, parts)) + spaced * (len(parts) - 1) <= lines:
            break
    return _join([*parts, *plots], spaced=spaced)


def _join(parts: Sequence[Sequence[str]], *, spaced: bool) -> str:
    texts = ("\n".join(clip(line, COLUMNS).rstrip() for line in part) for part in parts if part)
    return ("\n\n" if spaced else "\n").join(texts) + "\n"


def _heading(document: Document) -> str:
    tail = f" · {clip(plain(document.subtitle), COLUMNS - 24)}" if document.subtitle else ""
    title, room = plain(document.title), COLUMNS - width(tail)
    if width(title) > room:  # the program's name tells more than its folder
        title = re.sub(r"(?<!\S)[/.~]\S*/(?=\S)", "", title)
    return clip(title, room) + tail


def _wrap(text: str, first: str, rest: str) -> list[str]:
    """Lines break between phrases, and inside one only if it is longer than a line."""
    lines: list[str] = []
    for phrase in plain(text).split(" · "):
        if lines and width(longer := f"{lines[-1]} · {phrase}") <= COLUMNS:
            lines[-1] = longer
        else:
            indent = rest if lines else first
            lines += textwrap.wrap(
                phrase, COLUMNS, initial_indent=indent, subsequent_indent=rest, break_on_hyphens=False
            )
    return lines


def _verdict(verdict: Verdict) -> list[str]:
    texts = (verdict.summary, " · ".join(verdict.evidence), verdict.where or "", verdict.advice or "")
    return [line for text in texts for line in _wrap(text, "▌ ", "▌ ")]


def _block(block: Block, most_rows: int | None) -> list[str]:
    if isinstance(block, Facts):
        return [line for label, text in block.rows for line in _fact(label, text)]
    if isinstance(block, Table):
        return _table(block, most_rows)
    if isinstance(block, Tree):
        return _tree(block)
    if isinstance(block, Shares):
        return _shares(block, most_rows)
    return _strip(block) if block.bars and most_rows else _plot(block)


def _fact(label: str, text: str) -> list[str]:
    indent = " " * LABEL_CELLS
    if width(plain(label)) < LABEL_CELLS:
        return _wrap(text, _label(label), indent)
    return [plain(label), *_wrap(text, indent, indent)]


def _label(text: str) -> str:
    return _pad(plain(text), LABEL_CELLS - 1, left=True) + " "


def _pad(text: str, cells: int, *, left: bool) -> str:
    text = clip(text, cells)
    gap = " " * (cells - width(text))
    return text + gap if left else gap + text


def _shown(count: int, most_rows: int | None) -> int:
    """One more row takes no more room than the line that would say it was left out."""
    return count if most_rows is None or count <= most_rows + 1 else most_rows


def _more(count: int) -> list[str]:
    return [f"… and {count:,} more (--full shows all)"] if count else []


def _table(table: Table, most_rows: int | None) -> list[str]:
    shown = _shown(len(table.rows), most_rows)
    rows = [[plain(cell) for cell in row] for row in (table.header, *table.rows[:shown])]
    cells = [max(map(width, column)) for column in zip(*rows, strict=True)]
    gap = "  " if sum(cells) + 2 * (len(cells) - 1) <= COLUMNS else " "
    while sum(cells) + len(gap) * (len(cells) - 1) > COLUMNS and max(cells) > 1:
        cells[cells.index(max(cells))] -= 1
    lines = [
        gap.join(_pad(cell, cells[column], left=column < table.words) for column, cell in enumerate(row))
        for row in rows
    ]
    title = [plain(table.title)] if most_rows is None else []
    return title + lines + _more(len(table.rows) - shown)


def _shares(shares: Shares, most_rows: int | None) -> list[str]:
    shown = _shown(len(shares.rows), most_rows)
    lines: list[str] = []
    amount_cells = max((len(part.amount) for part in shares.rows), default=0)
    for part in shares.rows[:shown]:
        filled = round(min(1.0, max(0.0, part.fraction)) * BAR_CELLS)
        bar = (("█" if part.useful else "▒") * filled).ljust(BAR_CELLS, "·")
        label = _label("" if lines else shares.title)
        amount = part.amount.rjust(amount_cells)
        lines.append(f"{label}{bar} {share(part.fraction):>4} {plain(part.label):<20} {amount}")
    return lines + _more(len(shares.rows) - shown)


def _tree(tree: Tree) -> list[str]:
    cells = BAR_CELLS // 2
    lines = [plain(tree.title)]
    for row in tree.rows:
        bar = ("▒" * round(row.share * cells)).ljust(cells, "·")
        lines.append(
            f"{bar} {share(row.share):>4} {' ' * row.depth}{plain(row.function)} ({plain(row.location)})"
        )
    return lines


def _strip(chart: Chart) -> list[str]:
    """Bars on one line. Where several share a cell it shows the lowest, so that no dip is hidden."""
    points = next(iter(chart.series.values()))
    values = known(y for _, y in points)
    top = max(values, default=0) or 1
    room = COLUMNS - LABEL_CELLS - 2
    count = min(room, len(values))
    lows = [min(values[len(values) * i // count : len(values) * (i + 1) // count]) for i in range(count)]
    strip = "".join(LEVELS[round(low / top * (len(LEVELS) - 1))] * min(4, room // count) for low in lows)
    scale = f"{chart.x_label} {points[0][0]:g} to {points[-1][0]:g}; █ is {digits(top)} {chart.y_label}"
    return [_label(chart.title) + strip, _label("") + scale]


def _plot(chart: Chart) -> list[str]:
    from perfmon.plots import line_chart  # plotext is slow to import

    if (layout := lay_out(chart)) is None:
        return []
    series = {
        plain(name): [(0, None) if y is None else (layout.x.part(x), layout.y.part(y)) for x, y in points]
        for name, points in layout.series.items()
    }
    unjoined = series if chart.bars else chart.unjoined
    plot = line_chart(series, layout.x.labels(), layout.y.labels(), COLUMNS, PLOT_LINES, unjoined=unjoined)
    *picture, legend = plot
    if chart.stalls:
        picture = [_with_stalls(line, layout.x, chart.stalls) for line in picture]
        legend += f"   {STALL_MARK} stall"
    return [plain(f"{chart.title}: {chart.y_label} against {chart.x_label}"), *picture, legend]


def _with_stalls(line: str, axis: Axis, stalls: Sequence[tuple[float, float]]) -> str:
    """The line of a plot that is its x axis, drawn heavy under the stalls. Any other line stays as it is."""
    margin, corner, rule = line.partition("└")
    if not corner:
        return line
    cells = list(rule.removesuffix("┘"))
    last = len(cells) - 1
    for start, end in stalls:
        left, right = (round(axis.part(x) * last) for x in (start, end))
        for column in range(max(0, left), min(last, right) + 1):
            cells[column] = STALL_MARK
    return f"{margin}└{''.join(cells)}┘"
