"""Many nodes at once: a row for each, under a grid of them all if the rows are too many."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from perfmon import units
from perfmon.causes import Cause
from perfmon.diagnosis.verdict import working_percents
from perfmon.model.snapshot import DeviceState, NodeView, VerdictState
from perfmon.ui.charts import level
from perfmon.ui.frame import Drawn
from perfmon.ui.lines import Line, Panel
from perfmon.ui.listing import Kind, Listing, Row, SortKey, Target, sorted_by, target_of
from perfmon.ui.palette import state_style
from perfmon.ui.panels.node_grid import Mark, node_grid
from perfmon.ui.table import Cell, Column, Table

_URGENCY = {VerdictState.STALL: 1, VerdictState.WARNING: 2, VerdictState.UNKNOWN: 3}
_STRAGGLING, _HELD_UP, _CALM = 0, 4, 5  # on the same scale
GRID_NODES = 48  # more than this get a grid
_ODD = {VerdictState.STALL: "X", VerdictState.WARNING: "!", VerdictState.UNKNOWN: "?"}
SORTS: dict[str, SortKey[NodeView]] = {
    "node": lambda node: node.name,
    "lowest": lambda node: min(_busy_percents(node), default=100),
    "mean": lambda node: fmean(_busy_percents(node) or [100]),
    "cores": lambda node: -(node.host.busy_cores or 0),
    "memory": lambda node: -(node.host.memory_used_bytes or 0),
}


def _busy_percents(node: NodeView) -> list[float]:
    return working_percents(node)


def _is_held_up(node: NodeView) -> bool:
    return node.verdict.state == VerdictState.STALL and not node.findings


def _urgency(node: NodeView) -> int:
    if any(finding.cause == Cause.STRAGGLER for finding in node.findings):
        return _STRAGGLING
    return _HELD_UP if _is_held_up(node) else _URGENCY.get(node.verdict.state, _CALM)


def worst_first(node: NodeView) -> tuple[int, int]:
    lowest = min(_busy_percents(node), default=100)
    return _urgency(node), min(4, round(lowest / 20))  # in steps, so that rows hold still


def _glyph(percent: float | None, state: DeviceState) -> str:
    if percent is None:
        return units.UNKNOWN
    return "·" if state in (DeviceState.FREE, DeviceState.OTHER) else level(round(percent))


def _device_cells(node: NodeView, doubled: bool) -> Line:
    devices = [(gpu.sm_percent, gpu.state) for gpu in node.gpus]
    for tile in node.tiles:
        devices.append((None if tile.idle_percent is None else 100 - tile.idle_percent, tile.state))
    cells = [(_glyph(percent, state), state_style(state)) for percent, state in devices]
    return [(glyph * 2 + " ", style) for glyph, style in cells] if doubled else cells


def _state_word(node: NodeView) -> str:
    if node.stale:
        return "stale"
    return DeviceState.WAITING if _is_held_up(node) else node.verdict.state


def _mark(node: NodeView) -> Mark:
    state, word = node.verdict.state, _state_word(node)
    if _is_held_up(node):
        return Mark(_HELD_UP, "-", state_style(word), word)
    if state in _ODD:
        return Mark(_URGENCY[state], _ODD[state], f"{state_style(state)} badge", word)
    return Mark(_CALM, "o" if state == VerdictState.HEALTHY else ".", state_style(state), word)


def _cells(node: NodeView, doubled: bool, is_chosen: bool) -> dict[str, Cell]:
    busy, host, state = _busy_percents(node), node.host, _state_word(node)
    words = [*node.verdict.evidence, node.verdict.summary] if node.stale else [node.verdict.summary]
    cores = units.UNKNOWN
    if host.allowed_cores:
        cores = f"{units.number(host.busy_cores, 1)} of {host.allowed_cores:g}"
    return {
        "node": (node.name, "chosen" if is_chosen else "bold"),
        "devices": _device_cells(node, doubled),
        "lowest": units.percent(min(busy, default=None)),
        "mean": units.percent(fmean(busy) if busy else None),
        "cores": cores,
        "memory": units.size_of(host.memory_used_bytes, host.memory_limit_bytes),
        "state": (state, f"{state_style(state)} bold"),
        "summary": (" · ".join(words), "" if node.findings else "dim"),
    }


def node_listing(
    nodes: Sequence[NodeView],
    width: int,
    chosen: Target | None,
    sort: str | None = None,
    *,
    height: int | None = None,
) -> Listing:
    """Given the `height` that it has, up to half of that goes to the grid."""
    most = max(len(node.gpus) + len(node.tiles) for node in nodes)
    doubled = 3 * most <= width // 5
    of_devices = [
        Column("devices", "devices", max(7, min(width // 3, most * (3 if doubled else 1)))),
        Column("lowest", "lowest", 6, right=True, spare=1),
        Column("mean", "mean", 4, right=True, spare=3),
    ]
    columns = [
        Column("node", "node", min(20, max(4, *(len(node.name) for node in nodes)))),
        *(of_devices if most else []),
        Column("cores", "busy cores", 12, right=True, spare=2),
        Column("memory", "memory", 12, right=True, spare=4),
        Column("state", "", 8),
        Column("summary", "", 24, grow=140),
    ]
    table = Table(columns, width)

    def draw(node: NodeView, target: Target) -> Line:
        return table.row(_cells(node, doubled, target == chosen))

    rows = []
    for node in sorted_by(sorted(nodes, key=worst_first), SORTS, sort):
        target = Target(Kind.NODE, node.name)
        rows.append(Row(partial(draw, node, target), (target,)))
    note: Line = [(f"by {sort}" if sort else "worst first", "dim")]
    grid: list[Line] = []
    if height and len(nodes) > max(GRID_NODES, height):
        grid = node_grid([node.name for node in nodes], list(map(_mark, nodes)), width, height // 2 - 1)
    return Listing([("Nodes", "bold")], rows, [*grid, table.header(sort)], note, table)


def node_table(nodes: list[NodeView], chosen: object, panel: Panel, height: int | None) -> Drawn:
    target = target_of(chosen)
    listing = node_listing(nodes, panel.inner, target)
    return Drawn(listing.framed(panel, height, target), [each[:2] for each in listing.targets])
