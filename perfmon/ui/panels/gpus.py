"""A row for each GPU."""

from collections.abc import Sequence

from perfmon import units
from perfmon.model.snapshot import GpuView
from perfmon.monitor import Trends
from perfmon.ui.charts import bar, sparkline
from perfmon.ui.lines import Line, Panel, beside, block, window
from perfmon.ui.palette import state_style
from perfmon.ui.table import Cell, Column, Table

_COMPACT = (
    Column("index", "", 2, right=True),
    Column("bar", "", 6, spare=1, grow=14),
    Column("sm", "SM", 4, right=True),
    Column("history", "", 8, spare=4, grow=60),
    Column("memory", "memory", 7, right=True, spare=2),
    Column("watts", "power", 5, right=True, spare=3),
    Column("state", "", 9),
)


def short_name(name: str | None) -> str:
    return (name or "GPU").replace("NVIDIA ", "").replace("AMD ", "").replace("Simulated", "Sim.")


def _columns(gpus: Sequence[GpuView]) -> list[Column]:
    def any_has(field: str) -> bool:
        return any(getattr(gpu, field) is not None for gpu in gpus)

    optional = {
        "tensor": any_has("tensor_active_percent"),
        "pcie": any_has("pcie_rx_bytes_per_second"),
        "link": any_has("link_rx_bytes_per_second"),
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
    return [column for column in columns if optional.get(column.key, True)]


def state_word(gpu: GpuView) -> str:
    return gpu.state if gpu.status == "ok" else "MIG" if gpu.status == "mig" else gpu.status


def _row(gpu: GpuView, trends: Trends | None, table: Table, chosen: object) -> Line:
    word = state_word(gpu)
    style = state_style(word)
    colour = style if style in ("bad", "warn") else "good"
    widths = table.widths
    used, total = gpu.memory_used_bytes, gpu.memory_total_bytes
    name_style = "chosen" if chosen == ("gpu", gpu.id) else "bold"
    watts = units.number(gpu.power_watts)
    cells: dict[str, Cell] = {
        "label": (gpu.label, name_style),
        "index": (str(gpu.index), name_style),
        "name": (short_name(gpu.name), "dim"),
        "sm": (units.percent(gpu.sm_percent), f"{colour} bold"),
        "tensor": units.percent(gpu.tensor_active_percent),
        "busy": units.percent(gpu.memory_busy_percent),
        "memory": units.size_of(used, total) if widths.get("memory", 0) > 9 else _short_memory(used, total),
        "power": f"{watts}/{gpu.power_limit_watts:.0f} W" if gpu.power_limit_watts else f"{watts} W",
        "watts": f"{watts} W",
        "heat": (
            units.number(gpu.temperature_celsius),
            "warn" if (gpu.temperature_celsius or 0) >= 85 else "",
        ),
        "clock": (units.number(gpu.sm_clock_mhz), "warn" if word == "throttled" else "dim"),
        "pcie": (units.rate(gpu.pcie_rx_bytes_per_second), "dim"),
        "link": (units.rate(gpu.link_rx_bytes_per_second), "dim"),
        "pid": (str(gpu.processes[0].pid) if gpu.processes else "", "dim"),
        "state": (word, style if word == "working" else f"{style} bold"),
    }
    if "bar" in widths and gpu.sm_percent is not None:
        cells["bar"] = bar(gpu.sm_percent / 100, widths["bar"], colour)
    if "fill" in widths and used is not None and total:
        cells["fill"] = bar(used / total, widths["fill"], "accent")
    if gpu.status not in ("ok", "mig") and "label" in widths:  # no figures, so the reason gets their room
        return [(gpu.label, name_style), (f"  {word}", f"{style} bold"), (f"  {gpu.note or ''}", "dim")]
    if "history" in widths and trends:
        cells["history"] = (
            sparkline(trends.activity.get(gpu.id, ()), widths["history"]),
            "bad" if colour == "bad" else "good-deep",
        )
    return table.row(cells, "dim" if not gpu.ours and name_style == "bold" else None)


def _short_memory(used: int | None, total: int | None) -> str:
    return units.size_of(used, total).replace(" GiB", "G").replace(" MiB", "M")


def gpu_heights(gpus: Sequence[GpuView], panel: Panel) -> list[int]:
    """The heights at which it can be drawn, the richest first."""
    count = len(gpus)
    across = [n for n in range(2, 5) if panel.inner >= 24 * n and count > n]
    return (
        [count + 1 + panel.edges, count + panel.edges, *(-(-count // n) + panel.edges for n in across)]
        if gpus
        else [0]
    )


def gpu_panel(
    gpus: Sequence[GpuView], trends: Trends | None, panel: Panel, height: int, chosen: object
) -> list[Line]:
    rows = max(1, height - panel.edges)
    title: Line = [("GPUs", "bold")]
    names = {short_name(gpu.name) for gpu in gpus}
    if len(names) == 1 and gpus[0].name:
        title.append((f" {len(gpus)} × {names.pop()}", "dim"))
    if rows >= len(gpus):
        columns = [
            column for column in _columns(gpus) if column.key != "name" or (len(title) == 1 and gpus[0].name)
        ]
        table = Table([column for column in columns if trends or column.key != "history"], panel.inner)
        body = [_row(gpu, trends, table, chosen) for gpu in gpus]
        why = next((g.note for g in gpus if g.status in ("ok", "mig") and g.sm_percent is None), None)
        body = [table.header(), *body] if rows > len(gpus) else body
        return panel.draw(title, body, height, [(why, "dim")] if why else None)
    across = max(1, min(-(-len(gpus) // rows), panel.inner // 24))
    width = (panel.inner + 2) // across
    table = Table(_COMPACT, width - 2)
    position = next((n for n, gpu in enumerate(gpus) if chosen == ("gpu", gpu.id)), 0)
    shown = [_row(gpus[n], trends, table, chosen) for n in window(len(gpus), position, rows * across)]
    stacks = [
        block(shown[n * rows : (n + 1) * rows], width - 2 * (n == across - 1), rows) for n in range(across)
    ]
    note: Line = [(f"{len(shown)} of {len(gpus)}" if len(shown) < len(gpus) else "SM busy", "dim")]
    return panel.draw(title, beside(*stacks), height, note)
