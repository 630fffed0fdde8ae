"""SambaNova tiles, grouped by RDU."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from perfmon import units
from perfmon.model.devices import rdu_of
from perfmon.model.snapshot import DeviceState, TileView
from perfmon.monitor import Trends
from perfmon.samples.devices import DeviceStatus
from perfmon.ui.charts import stacked_bar
from perfmon.ui.lines import Line, Panel
from perfmon.ui.listing import Kind, Listing, Row, Target, target_of
from perfmon.ui.panels.devices import history_cell, state_cell
from perfmon.ui.table import Cell, Column, Table

_PARTS = (("exec", "▆", "good"), ("pload", "▄", "accent"), ("aload", "▂", "warn"))
_STATES = ("exec", "pload", "aload", "idle", "chkpt", "quiesce")
_URGENCY = (
    DeviceState.STALLED,
    DeviceState.UNDERFED,
    DeviceState.WAITING,
    DeviceState.UNKNOWN,
    DeviceState.WORKING,
    DeviceState.STARTING,
)
LEGEND: Line = [
    *(span for name, glyph, style in _PARTS for span in ((glyph, style), (f" {name}  ", "dim"))),
    ("· idle", "dim"),
]


def by_rdu(tiles: Sequence[TileView]) -> dict[str, list[TileView]]:
    groups: dict[str, list[TileView]] = {}
    for tile in tiles:
        groups.setdefault(rdu_of(tile.id), []).append(tile)
    return groups


def rdus_in_use(tiles: Sequence[TileView]) -> dict[str, list[TileView]]:
    """Without the free ones, unless all are free."""
    groups = by_rdu(tiles)
    used = {rdu: group for rdu, group in groups.items() if any(t.state != DeviceState.FREE for t in group)}
    return used or groups


def _bar(tile: TileView, width: int) -> Line:
    if tile.idle_percent is None:
        return [(units.UNKNOWN.center(width), "dim")]
    parts = [
        (getattr(tile, f"{name}_percent") or 0.0, glyph, style if tile.ours else "dim")
        for name, glyph, style in _PARTS
    ]
    return stacked_bar(parts, width)


def _share_style(name: str, is_held: bool) -> str:
    if not is_held:
        return "dim"
    return "bold" if name == "exec" else ""


def _figures(tiles: Sequence[TileView], trends: Trends | None, table: Table) -> dict[str, Cell]:
    """Means over the held tiles, and who holds them."""
    held = [tile for tile in tiles if tile.pid] or list(tiles)
    first, idlest = held[0], max(held, key=lambda tile: tile.idle_percent or 0)
    states = {tile.state for tile in held}
    state = next((state for state in _URGENCY if state in states), first.state)
    busy = None if idlest.idle_percent is None else 100 - idlest.idle_percent
    pids = list(dict.fromkeys(tile.pid for tile in held if tile.pid))
    cells: dict[str, Cell] = {
        "state": state_cell(state if first.status == DeviceStatus.OK else first.status, busy),
        "pid": f"{pids[0]}{'+' * (len(pids) > 1)}" if pids else "",
        "user": (first.user or "", "dim"),
        "command": (first.note or first.command or "", "dim"),
    }
    for name in _STATES:
        shares = [getattr(tile, f"{name}_percent") for tile in held]
        known = [share for share in shares if share is not None]
        cells[name] = (units.percent(fmean(known) if known else None), _share_style(name, bool(pids)))
    if trends and "history" in table.widths and pids:
        cells["history"] = history_cell(trends.activity.get(idlest.id, ()), table.widths["history"], state)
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


def _title(tiles: Sequence[TileView]) -> Line:
    held = sum(bool(tile.pid) for tile in tiles)
    return [("RDUs", "bold"), (f" {held} of {len(tiles)} tiles held", "dim")]


def _by_tile(tiles: Sequence[TileView], trends: Trends | None, width: int, chosen: Target | None) -> Listing:
    label_width = min(24, max(len(rdu_of(tile.id)) for tile in tiles))
    head = [
        Column("rdu", "", label_width, spare=1),
        Column("tile", "tile", 4, right=True),
        Column("bar", "", 10, grow=30),
    ]
    table = Table([*head, *_tail(trends)], width)

    def draw(tile: TileView, target: Target, is_first: bool) -> Line:
        cells = _figures([tile], trends, table)
        if is_first:
            cells["rdu"] = (target.name, "chosen" if target == chosen else "bold")
        cells["tile"] = (tile.id.rpartition("/")[2].rpartition("_")[2], "dim")
        cells["bar"] = _bar(tile, table.widths.get("bar", 0))
        return table.row(cells)

    rows = []
    for rdu, group in by_rdu(tiles).items():
        target = Target(Kind.RDU, rdu)
        rows += [Row(partial(draw, tile, target, tile is group[0]), (target,)) for tile in group]
    return Listing(_title(tiles), rows, [table.header()], LEGEND, table)


def _rdu_table(groups: dict[str, list[TileView]], trends: Trends | None, width: int) -> tuple[Table, int]:
    """The table, and the width of one tile's bar."""
    most = max(len(group) for group in groups.values())
    label_width = min(24, max(map(len, groups)))
    # The loads of an underfed tile are its evidence, so their columns come before long bars.
    is_underfed = any(tile.state == DeviceState.UNDERFED for group in groups.values() for tile in group)
    bars_share = 0.28 if is_underfed else 0.4
    bar_width = max(4, min(16, int(width * bars_share) // most))
    bars = Column("bars", "tiles", most * (bar_width + 1) - 1)
    table = Table([Column("rdu", "", label_width), bars, *_tail(trends)], width)
    if "bars" in table.widths and "state" in table.widths:
        return table, bar_width
    bar_width = max(1, (width - label_width - 6) // most - 1)
    bars = Column("bars", "", most * (bar_width + 1) - 1)
    return Table([Column("rdu", "", label_width, spare=1), bars, _tail(None)[0]], width), bar_width


def tile_listing(
    tiles: Sequence[TileView], trends: Trends | None, width: int, height: int, chosen: Target | None
) -> Listing:
    """A row for each tile if `height` allows, or else for each RDU, or else for each that is in use."""
    if height > len(tiles):
        return _by_tile(tiles, trends, width, chosen)
    groups = by_rdu(tiles)
    if height <= len(groups):
        groups = rdus_in_use(tiles)
    table, bar_width = _rdu_table(groups, trends, width)

    def draw(target: Target) -> Line:
        group = groups[target.name]
        cells = _figures(group, trends, table)
        cells["rdu"] = (target.name, "chosen" if target == chosen else "bold")
        cells["bars"] = [span for tile in group for span in (*_bar(tile, bar_width), (" ", ""))][:-1]
        return table.row(cells)

    targets = [Target(Kind.RDU, rdu) for rdu in groups]
    rows = [Row(partial(draw, target), (target,)) for target in targets]
    heading = [table.header()] if height > len(groups) else []
    return Listing(_title(tiles), rows, heading, LEGEND, table)


def tile_rows(
    tiles: Sequence[TileView], trends: Trends | None, width: int, chosen: object = None
) -> list[Line]:
    """A header, and a row for each tile."""
    listing = _by_tile(tiles, trends, width, target_of(chosen))
    return [*listing.heading, *(row.draw() for row in listing.rows)]


def tile_heights(tiles: Sequence[TileView], panel: Panel) -> list[int]:
    """The heights at which it can be drawn, the richest first."""
    rdus = len(by_rdu(tiles))
    return [rows + panel.edges for rows in (len(tiles) + 1, rdus + 1, rdus)] if tiles else [0]


def tile_panel(
    tiles: Sequence[TileView], trends: Trends | None, panel: Panel, height: int, chosen: object
) -> list[Line]:
    target = target_of(chosen)
    listing = tile_listing(tiles, trends, panel.inner, height - panel.edges, target)
    return listing.framed(panel, height, target)
