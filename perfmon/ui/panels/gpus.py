"""A row for each GPU or, where rows are short, several GPUs to a row."""

import math
from collections.abc import Sequence
from functools import partial

from perfmon import units
from perfmon.model.snapshot import DeviceState, GpuView
from perfmon.monitor import Trends
from perfmon.samples.devices import DeviceStatus
from perfmon.ui.charts import bar
from perfmon.ui.lines import Line, Panel, fit
from perfmon.ui.listing import Kind, Listing, Row, SortKey, Target, sorted_by, target_of
from perfmon.ui.palette import state_style
from perfmon.ui.panels.devices import history_cell, state_cell
from perfmon.ui.table import Cell, Column, Table

LEAST_GRID_WIDTH = 24  # of one GPU's cell
GRID_GAP = 2
HOT_CELSIUS = 85
READABLE = (DeviceStatus.OK, DeviceStatus.MIG)
SORTS: dict[str, SortKey[GpuView]] = {
    **dict.fromkeys(("bar", "sm", "history"), lambda gpu: gpu.sm_percent or 0),  # the least busy first
    **dict.fromkeys(("fill", "memory"), lambda gpu: -(gpu.memory_used_bytes or 0)),
    "tensor": lambda gpu: -(gpu.tensor_active_percent or 0),
    "busy": lambda gpu: -(gpu.memory_busy_percent or 0),
    "power": lambda gpu: -(gpu.power_watts or 0),
    "heat": lambda gpu: -(gpu.temperature_celsius or 0),
    "clock": lambda gpu: gpu.sm_clock_mhz or 0,
    "pcie": lambda gpu: -(gpu.pcie_rx_bytes_per_second or 0),
    "link": lambda gpu: -(gpu.link_rx_bytes_per_second or 0),
}


def short_name(name: str | None) -> str:
    return (name or "GPU").replace("NVIDIA ", "").replace("AMD ", "").replace("Simulated", "Sim.")


def state_word(gpu: GpuView) -> str:
    if gpu.status == DeviceStatus.OK:
        return gpu.state
    return "MIG" if gpu.status == DeviceStatus.MIG else gpu.status


def _is_one_model(gpus: Sequence[GpuView]) -> bool:
    return len({short_name(gpu.name) for gpu in gpus}) == 1


def _title(gpus: Sequence[GpuView]) -> Line:
    if _is_one_model(gpus) and gpus[0].name:
        return [("GPUs", "bold"), (f" {len(gpus)} × {short_name(gpus[0].name)}", "dim")]
    return [("GPUs", "bold")]


def _table_columns(gpus: Sequence[GpuView], has_history: bool) -> list[Column]:
    wanted = {
        "name": bool(gpus[0].name) and not _is_one_model(gpus),
        "history": has_history,
        "tensor": any(gpu.tensor_active_percent is not None for gpu in gpus),
        "pcie": any(gpu.pcie_rx_bytes_per_second is not None for gpu in gpus),
        "link": any(gpu.link_rx_bytes_per_second is not None for gpu in gpus),
    }
    columns = (
        Column("label", "", max(len(gpu.label) for gpu in gpus)),
        Column("name", "", min(24, max(len(short_name(gpu.name)) for gpu in gpus)), spare=5),
        Column("bar", "SM busy", 10, spare=1, grow=14),
        Column("sm", "", 4, right=True),
        Column("history", "history", 10, spare=2, grow=120),
        Column("tensor", "tensor", 6, right=True, spare=6),
        Column("busy", "mem busy", 8, right=True, spare=4),
        Column("fill", "", 8, spare=9),
        Column("memory", "memory", 11, right=True, spare=2),
        Column("power", "power", 10, right=True, spare=2),
        Column("heat", "°C", 3, right=True, spare=3),
        Column("clock", "MHz", 4, right=True, spare=7),
        Column("pcie", "PCIe in", 8, right=True, spare=8),
        Column("link", "NVLink in", 9, right=True, spare=10),
        Column("pid", "PID", 7, right=True, spare=8),
        Column("state", "", 9),
    )
    return [column for column in columns if wanted.get(column.key, True)]


def _grid_columns(gpus: Sequence[GpuView], across: int) -> list[Column]:
    """Only figures whose unit says what they are, as there may be no room for a header."""
    # Each vendor counts from 0, so on a mixed node the number alone is not enough.
    is_mixed = len({gpu.vendor for gpu in gpus}) > 1
    name = Column("index", "", 2, right=True)
    if is_mixed or across == 1:
        name = Column("label", "", max(len(gpu.label) for gpu in gpus))
    return [
        name,
        Column("bar", "", 6, spare=1, grow=14),
        Column("sm", "SM", 4, right=True),
        Column("history", "", 8, spare=4, grow=60),
        Column("short_memory", "memory", 7, right=True, spare=2),
        Column("watts", "power", 5, right=True, spare=3),
        Column("state", "", 9),
    ]


def _figures(gpu: GpuView) -> dict[str, Cell]:
    watts = units.number(gpu.power_watts)
    memory = units.size_of(gpu.memory_used_bytes, gpu.memory_total_bytes)
    if gpu.memory_used_bytes is None and gpu.memory_used_percent is not None:
        memory = units.percent(gpu.memory_used_percent)
    is_hot = (gpu.temperature_celsius or 0) >= HOT_CELSIUS
    return {
        "name": (short_name(gpu.name), "dim"),
        "tensor": units.percent(gpu.tensor_active_percent),
        "busy": units.percent(gpu.memory_busy_percent),
        "memory": memory,
        "short_memory": memory.replace(" GiB", "G").replace(" MiB", "M"),
        "power": f"{watts}/{gpu.power_limit_watts:.0f} W" if gpu.power_limit_watts else f"{watts} W",
        "watts": f"{watts} W",
        "heat": (units.number(gpu.temperature_celsius), "warn" if is_hot else ""),
        "clock": (units.number(gpu.sm_clock_mhz), "warn" if gpu.state == DeviceState.THROTTLED else "dim"),
        "pcie": (units.rate(gpu.pcie_rx_bytes_per_second), "dim"),
        "link": (units.rate(gpu.link_rx_bytes_per_second), "dim"),
        "pid": (str(gpu.processes[0].pid) if gpu.processes else "", "dim"),
    }


def _row(gpu: GpuView, trends: Trends | None, table: Table, chosen: Target | None) -> Line:
    word, widths = state_word(gpu), table.widths
    is_chosen = chosen == Target(Kind.GPU, gpu.id)
    name_style = "chosen" if is_chosen else "bold"
    style = state_style(word)
    if gpu.status not in READABLE and "label" in widths:  # no figures, so the reason gets their room
        return [(gpu.label, name_style), (f"  {word}", f"{style} bold"), (f"  {gpu.note or ''}", "dim")]
    colour = style if style in ("bad", "warn") else "good"
    cells = _figures(gpu)
    cells["label"] = (gpu.label, name_style)
    cells["index"] = (str(gpu.index), name_style)
    cells["sm"] = (units.percent(gpu.sm_percent), f"{colour} bold")
    cells["state"] = (word, style) if word == DeviceState.WORKING else state_cell(word, gpu.sm_percent)
    if "bar" in widths and gpu.sm_percent is not None:
        cells["bar"] = bar(gpu.sm_percent / 100, widths["bar"], colour)
    if "fill" in widths and gpu.memory_used_bytes is not None and gpu.memory_total_bytes:
        cells["fill"] = bar(gpu.memory_used_bytes / gpu.memory_total_bytes, widths["fill"], "accent")
    if "history" in widths and trends:
        cells["history"] = history_cell(trends.activity.get(gpu.id, ()), widths["history"], word)
    return table.row(cells, None if gpu.ours or is_chosen else "dim")


def _why_unmeasured(gpus: Sequence[GpuView]) -> Line:
    why = next((gpu.note for gpu in gpus if gpu.status in READABLE and gpu.sm_percent is None), None)
    return [(why, "dim")] if why else []


def gpu_table(
    gpus: Sequence[GpuView],
    trends: Trends | None,
    width: int,
    chosen: Target | None,
    sort: str | None = None,
    *,
    header: bool = True,
) -> Listing:
    table = Table(_table_columns(gpus, trends is not None), width)
    rows = [
        Row(partial(_row, gpu, trends, table, chosen), (Target(Kind.GPU, gpu.id),))
        for gpu in sorted_by(gpus, SORTS, sort)
    ]
    heading = [table.header(sort)] if header else []
    return Listing(_title(gpus), rows, heading, _why_unmeasured(gpus), table)


def gpu_grid(
    gpus: Sequence[GpuView], trends: Trends | None, width: int, height: int, chosen: Target | None
) -> Listing:
    """In as few columns as `height` allows, with a header if a row is left for it."""
    across = max(1, min(math.ceil(len(gpus) / height), width // LEAST_GRID_WIDTH))
    depth = math.ceil(len(gpus) / across)
    cell_width = (width + GRID_GAP) // across - GRID_GAP
    table = Table(_grid_columns(gpus, across), cell_width)

    def side_by_side(cells: Sequence[Line]) -> Line:
        return [span for cell in cells for span in (*fit(cell, cell_width), (" " * GRID_GAP, ""))][:-1]

    def draw(members: Sequence[GpuView]) -> Line:
        return side_by_side([_row(gpu, trends, table, chosen) for gpu in members])

    rows = []
    for first in range(depth):
        members = gpus[first::depth]
        rows.append(Row(partial(draw, members), tuple(Target(Kind.GPU, gpu.id) for gpu in members)))
    heading = [side_by_side([table.header()] * across)] if depth < height else []
    return Listing(_title(gpus), rows, heading, _why_unmeasured(gpus) or [("SM busy", "dim")], table)


def grid_depths(gpus: Sequence[GpuView], width: int) -> list[int]:
    """The rows that they take in two, three and four columns, as far as those fit."""
    fitting = [across for across in (2, 3, 4) if width >= LEAST_GRID_WIDTH * across and len(gpus) > across]
    return [math.ceil(len(gpus) / across) for across in fitting]


def gpu_heights(gpus: Sequence[GpuView], panel: Panel) -> list[int]:
    """The heights at which it can be drawn, the richest first."""
    if not gpus:
        return [0]
    return [rows + panel.edges for rows in (len(gpus) + 1, len(gpus), *grid_depths(gpus, panel.inner))]


def gpu_panel(
    gpus: Sequence[GpuView], trends: Trends | None, panel: Panel, height: int, chosen: object
) -> list[Line]:
    rows, target = max(1, height - panel.edges), target_of(chosen)
    if rows >= len(gpus):
        listing = gpu_table(gpus, trends, panel.inner, target, header=rows > len(gpus))
    else:
        listing = gpu_grid(gpus, trends, panel.inner, rows, target)
    return listing.framed(panel, height, target)
