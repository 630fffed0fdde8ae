"""SambaNova tiles, grouped by RDU."""

from collections.abc import Sequence
from statistics import fmean

from perfmon import units
from perfmon.model.devices import rdu_of
from perfmon.model.snapshot import TileView
from perfmon.monitor import Trends
from perfmon.ui.charts import sparkline, stacked_bar
from perfmon.ui.lines import Line, Panel, window
from perfmon.ui.palette import state_style
from perfmon.ui.table import Cell, Column, Table

_PARTS = (("exec", "▆", "good"), ("pload", "▄", "accent"), ("aload", "▂", "warn"))
_STATES = ("exec", "pload", "aload", "idle", "chkpt", "quiesce")
_URGENCY = ("stalled", "underfed", "waiting", "unknown", "working", "starting")
LEGEND: Line = [
    *(span for name, glyph, style in _PARTS for span in ((glyph, style), (f" {name}  ", "dim"))),
    ("· idle", "dim"),
]


def by_rdu(tiles: Sequence[TileView]) -> dict[str, list[TileView]]:
    groups: dict[str, list[TileView]] = {}
    for tile in tiles:
        groups.setdefault(rdu_of(tile.id), []).append(tile)
    return groups


def _bar(tile: TileView, width: int) -> Line:
    if tile.idle_percent is None:
        return [(units.UNKNOWN.center(width), "dim")]
    parts = [
        (getattr(tile, f"{name}_percent") or 0.0, glyph, style if tile.ours else "dim")
        for name, glyph, style in _PARTS
    ]
    return stacked_bar(parts, width)


def _figures(tiles: Sequence[TileView], trends: Trends | None, table: Table) -> dict[str, Cell]:
    """Means over the held tiles, and who holds them."""
    held = [tile for tile in tiles if tile.pid] or list(tiles)
    states = {tile.state for tile in held}
    state = next((state for state in _URGENCY if state in states), held[0].state)
    pids = list(dict.fromkeys(tile.pid for tile in held if tile.pid))
    cells: dict[str, Cell] = {
        "state": (held[0].status if held[0].status != "ok" else state, f"{state_style(state)} bold"),
        "pid": f"{pids[0]}{'+' * (len(pids) > 1)}" if pids else "",
        "user": (held[0].user or "", "dim"),
        "command": (held[0].note or held[0].command or "", "dim"),
    }
    for name in _STATES:
        known = [value for tile in held if (value := getattr(tile, f"{name}_percent")) is not None]
        cells[name] = (
            units.percent(fmean(known) if known else None),
            "bold" if name == "exec" and pids else "" if pids else "dim",
        )
    if trends and "history" in table.widths and pids:
        lowest = max(held, key=lambda tile: tile.idle_percent or 0)
        style = "bad" if state_style(state) == "bad" else "good-deep"
        cells["history"] = (sparkline(trends.activity.get(lowest.id, ()), table.widths["history"]), style)
    return cells


def _tail(trends: Trends | None) -> list[Column]:
    return [
        Column("exec", "exec", 4, right=True),
        Column("pload", "pload", 5, right=True, spare=4),
        Column("aload", "aload", 5, right=True, spare=4),
        Column("idle", "idle", 4, right=True, spare=3),
        Column("chkpt", "chkpt", 5, right=True, spare=9),
        Column("quiesce", "quiesce", 7, right=True, spare=9),
        *([Column("history", "busy", 12, spare=7, grow=18)] if trends else []),
        Column("state", "", 9),
        Column("pid", "PID", 8, right=True, spare=2),
        Column("user", "user", 8, spare=5),
        Column("command", "command", 16, spare=6, grow=80),
    ]


def tile_rows(
    tiles: Sequence[TileView], trends: Trends | None, width: int, chosen: object = None
) -> list[Line]:
    """A header, and a row for each tile."""
    label = min(24, max(len(rdu_of(tile.id)) for tile in tiles))
    head = [
        Column("rdu", "", label, spare=1),
        Column("tile", "tile", 4, right=True),
        Column("bar", "", 10, grow=30),
    ]
    table = Table([*head, *_tail(trends)], width)
    lines = [table.header()]
    for rdu, group in by_rdu(tiles).items():
        for tile in group:
            cells = _figures([tile], trends, table)
            cells["rdu"] = (
                rdu if tile is group[0] else "",
                "chosen" if chosen == ("rdu", rdu) and tile is group[0] else "bold",
            )
            cells["tile"] = (tile.id.rpartition("/")[2].rpartition("_")[2], "dim")
            cells["bar"] = _bar(tile, table.widths.get("bar", 0))
            lines.append(table.row(cells))
    return lines


def tile_heights(tiles: Sequence[TileView], panel: Panel) -> list[int]:
    rdus = len(by_rdu(tiles))
    return [rows + panel.edges for rows in (len(tiles) + 1, rdus + 1, rdus)] if tiles else [0]


def tile_panel(
    tiles: Sequence[TileView], trends: Trends | None, panel: Panel, height: int, chosen: object
) -> list[Line]:
    rows, groups = height - panel.edges, by_rdu(tiles)
    held = sum(bool(tile.pid) for tile in tiles)
    title: Line = [("RDUs", "bold"), (f" {held} of {len(tiles)} tiles held", "dim")]
    if rows > len(tiles):
        return panel.draw(title, tile_rows(tiles, trends, panel.inner, chosen), height, LEGEND)
    most = max(len(group) for group in groups.values())
    each = max(4, min(16, panel.inner * 2 // 5 // most))
    label = min(24, max(map(len, groups)))
    table = Table(
        [Column("rdu", "", label), Column("bars", "tiles", most * (each + 1) - 1), *_tail(trends)],
        panel.inner,
    )
    if "bars" not in table.widths or "state" not in table.widths:
        each = max(1, (panel.inner - label - 6) // most - 1)
        table = Table(
            [Column("rdu", "", label, spare=1), Column("bars", "", most * (each + 1) - 1), _tail(None)[0]],
            panel.inner,
        )
    names = list(groups)
    position = next((n for n, rdu in enumerate(names) if chosen == ("rdu", rdu)), 0)
    body = [table.header()] if rows > len(groups) else []
    for number in window(len(names), position, rows):
        rdu = names[number]
        cells = _figures(groups[rdu], trends, table)
        cells["rdu"] = (rdu, "chosen" if chosen == ("rdu", rdu) else "bold")
        cells["bars"] = [span for tile in groups[rdu] for span in (*_bar(tile, each), (" ", ""))][:-1]
        body.append(table.row(cells))
    return panel.draw(title, body, height, LEGEND)
