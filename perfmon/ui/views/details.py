"""All that is known of one GPU, one RDU or one process."""

from collections.abc import Sequence

from perfmon import plots, units
from perfmon.diagnosis.roofs import nearer_roof
from perfmon.model.snapshot import Finding, GpuView, NodeView, ProcessView
from perfmon.text import plural
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.panels.gpus import state_word
from perfmon.ui.panels.processes import UNSEEN, device_names, short_command
from perfmon.ui.panels.tiles import LEGEND, by_rdu, tile_rows
from perfmon.ui.views.pages import fact, page

AXIS = 7


def detail(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    kind, name = choices.target or ("", "")
    node, room = frame.node, width - 4
    gpu = next((gpu for gpu in node.gpus if gpu.id == name), None)
    process = next((process for process in node.processes if str(process.pid) == name), None)
    tiles = by_rdu(node.tiles).get(name)
    if kind == "gpu" and gpu:
        title, body = (
            gpu.label,
            _findings([f for f in node.findings if gpu.id in f.devices], room) + _gpu(gpu, node, room),
        )
        rows = max(3, (height - len(body) - 7) // 2)
        watts = frame.trends.power.get(gpu.id, ())
        top = gpu.power_limit_watts or max(filter(None, watts), default=1)
        body += _chart(
            "SM busy", frame.trends.activity.get(gpu.id, ()), 100, "%", "good", choices, room, rows
        )
        body += _chart("power", watts, top, " W", "warn", choices, room, rows)
    elif kind == "rdu" and tiles:
        title, ids = name, {tile.id for tile in tiles}
        body = _findings([f for f in node.findings if ids.intersection(f.devices)], room)
        body += [*tile_rows(tiles, frame.trends, room), LEGEND, []]
        for pid, tile in {tile.pid: tile for tile in tiles if tile.pid}.items():
            body += fact(f"PID {pid}", f"{tile.user or ''}  {tile.command or ''}", room)
        lowest = max(tiles, key=lambda tile: (bool(tile.pid), tile.idle_percent or 0))
        history = frame.trends.activity.get(lowest.id, ())
        body += _chart(
            f"{lowest.id} busy", history, 100, "%", "good", choices, room, max(3, height - len(body) - 5)
        )
    elif process:
        title, body = f"Process {name}", _findings([f for f in node.findings if process.pid in f.pids], room)
        body += _process(process, node, room)
    else:
        title, body = name, [[("It is no longer there.", "dim")]]
    return page([(title, "bold")], body, choices, width, height)


def _findings(findings: Sequence[Finding], width: int) -> list[Line]:
    return [line for finding in findings for line in (*finding_lines(finding, width), [])]


def _facts(facts: dict[str, str | None], width: int) -> list[Line]:
    return [line for name, value in facts.items() if value for line in fact(name, value, width)]


def _chart(
    title: str,
    values: Sequence[int | None],
    top: float,
    unit: str,
    style: str,
    choices: Choices,
    width: int,
    rows: int,
) -> list[Line]:
    cells, rows = max(2, width - AXIS), min(rows, 14)
    count = min(2 * cells, 200)
    shown = [None] * (count - len(values)) + list(values[-count:])
    chart = plots.history_chart(shown, top, cells, rows, braille=not choices.ascii_only)
    labels = {0: f"{top:.0f}{unit}", rows - 1: "0"}
    drawn = (
        [(labels.get(row, "").rjust(AXIS - 1) + " ", "dim"), (words, style)]
        for row, words in enumerate(chart)
    )
    return [[], [(title, "bold"), (f"  last {count} intervals", "dim")], *drawn]


def _both_ways(received: float | None, sent: float | None) -> str | None:
    return None if received is None else f"in {units.rate(received)} · out {units.rate(sent)}"


def _gpu(gpu: GpuView, node: NodeView, width: int) -> list[Line]:
    percent, number = units.percent, units.number
    pipes = None
    if gpu.sm_active_percent is not None:
        pipes = f"SMs {percent(gpu.sm_active_percent)} · tensor {percent(gpu.tensor_active_percent)} · "
        pipes += (
            f"other arithmetic {percent(gpu.float_active_percent)} · DRAM {percent(gpu.dram_active_percent)}"
        )
    reserve = (
        f" · {units.size(gpu.memory_reserved_bytes)} reserved by the driver"
        if gpu.memory_reserved_bytes
        else ""
    )
    energy = (
        ""
        if gpu.energy_joules is None
        else f" · {gpu.energy_joules / 3.6e6:.2f} kWh since the driver was loaded"
    )
    reasons = f" · held down by {', '.join(gpu.clock_reasons)}" if gpu.clock_reasons else ""
    lines = _facts(
        {
            "device": " · ".join(filter(None, (gpu.name, gpu.id, gpu.pci_address))),
            "state": state_word(gpu) + (f": {gpu.note}" if gpu.note else ""),
            "busy": f"SM {percent(gpu.sm_percent)} · memory {percent(gpu.memory_busy_percent)}",
            "activity": pipes,
            "roofline": nearer_roof(
                gpu.tensor_active_percent, gpu.float_active_percent, gpu.dram_active_percent
            )
            or "needs GPM's pipe and DRAM activity (NVIDIA Hopper and later)",
            "memory": units.size_of(gpu.memory_used_bytes, gpu.memory_total_bytes) + reserve,
            "power": f"{number(gpu.power_watts)} of {number(gpu.power_limit_watts)} W · {number(gpu.temperature_celsius)} °C{energy}",
            "clocks": f"SM {number(gpu.sm_clock_mhz)} of {number(gpu.max_sm_clock_mhz)} MHz · memory {number(gpu.memory_clock_mhz)} MHz{reasons}",
            "PCIe": _both_ways(gpu.pcie_rx_bytes_per_second, gpu.pcie_tx_bytes_per_second),
            "NVLink": _both_ways(gpu.link_rx_bytes_per_second, gpu.link_tx_bytes_per_second),
        },
        width,
    )
    for instance in gpu.mig_instances:
        memory = units.size_of(instance.memory_used_bytes, instance.memory_total_bytes)
        lines += fact(
            "MIG", " · ".join([instance.name, memory, *(f"PID {pid}" for pid in instance.pids)]), width
        )
    commands = {process.pid: process.command or UNSEEN for process in node.processes}
    for holder in gpu.processes or ():
        command = short_command(commands.get(holder.pid) or holder.name or "")[:200]
        lines += fact(
            f"PID {holder.pid}",
            f"{units.size(holder.memory_bytes)} · SM {percent(holder.sm_percent)} · {command}",
            width,
        )
    return lines


def _process(process: ProcessView, node: NodeView, width: int) -> list[Line]:
    percent, loader = units.percent, process.loader
    devices = device_names(node, process.devices)
    shared = (
        f" · {units.size(process.proportional_bytes)} with shared pages split"
        if process.proportional_bytes
        else ""
    )
    facts = {
        "command": process.command,
        "role": UNSEEN
        if process.role == "unseen"
        else process.role + (f" of process {process.trainer}" if process.trainer else ""),
        "user": process.user,
        "rank": None if process.rank is None else str(process.rank),
        "process": process.name
        and f"{process.name} · state {process.state} · {plural(process.threads or 0, 'thread')} · "
        f"parent {process.parent} · running for {units.duration(process.age_seconds)}",
        "devices": devices
        and devices
        + (f" · {units.size(process.device_memory_bytes)}" if process.device_memory_bytes else ""),
        "CPU": percent(process.cpu_percent),
        "cores": process.cores
        and process.cores + (", none of them near its GPU" if process.far_from_device else ""),
        "memory": f"{units.size(process.memory_bytes)} resident{shared}",
        "in MPI": None if process.mpi_percent is None else percent(process.mpi_percent),
    }
    if process.role == "trainer":
        facts["main thread"] = (
            f"waits for data {percent(process.wait_percent)} · queued for a core {percent(process.queued_percent)} · "
            f"on disk {percent(process.disk_percent)}"
        )
        facts["workers"] = "none"
    if loader:
        guess = " · a guess, as this PyTorch does not name them" if loader.guessed else ""
        facts["workers"] = (
            f"{loader.workers} at work · {loader.idle_workers} idle · cores {loader.cores or units.UNKNOWN}{guess}"
        )
        facts["their time"] = (
            f"running {percent(loader.running_percent)} · queued for a core {percent(loader.queued_percent)} · "
            f"on disk {percent(loader.disk_percent)} · asleep {percent(loader.asleep_percent)}"
        )
    lines = _facts(facts, width)
    for worker in node.processes:
        if worker.trainer == process.pid:
            figures = f"{percent(worker.cpu_percent)} CPU · cores {worker.cores} · {units.size(worker.memory_bytes)} resident"
            lines += fact(f"  PID {worker.pid}", figures, width)
    return lines
