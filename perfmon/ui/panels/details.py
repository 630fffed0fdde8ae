"""All that is known of one GPU, one RDU or one process."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perfmon import plots
from perfmon.causes import Cause
from perfmon.diagnosis.roofs import nearer_roof
from perfmon.model.devices import HISTORY
from perfmon.model.snapshot import Finding, GpuView, NodeView, ProcessView, Role, TileView
from perfmon.text import plural
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line
from perfmon.ui.listing import Kind, Listing, Target, plain_rows
from perfmon.ui.panels.banner import finding_lines
from perfmon.ui.panels.gpus import state_word
from perfmon.ui.panels.pages import fact
from perfmon.ui.panels.processes import UNSEEN, device_names, short_command
from perfmon.ui.panels.tiles import LEGEND, by_rdu, tile_rows
from perfmon.units import duration, number, percent, rate, size, size_of

_CURVE = re.compile("([\u2801-\u28ff*]+)")
LEAST_CHART_ROWS, MOST_CHART_ROWS = 5, 16
CHART_TITLE_ROWS = 2


class _Room(NamedTuple):
    width: int
    height: int
    braille: bool


def detail_listing(frame: Frame, target: Target, width: int, height: int, *, braille: bool) -> Listing:
    node, room = frame.node, _Room(width, height, braille)
    gpu = next((gpu for gpu in node.gpus if gpu.id == target.name), None)
    process = next((process for process in node.processes if str(process.pid) == target.name), None)
    tiles = by_rdu(node.tiles).get(target.name)
    title = target.name
    if target.kind == Kind.GPU and gpu:
        title, lines = gpu.label, _gpu_page(gpu, frame, room)
    elif target.kind == Kind.RDU and tiles:
        lines = _rdu_page(tiles, frame, room)
    elif process:
        title = f"Process {process.pid}"
        lines = _findings([finding for finding in node.findings if process.pid in finding.pids], width)
        lines += _process(process, node, width)
    else:
        lines = [[("It is no longer there.", "dim")]]
    return Listing([(title, "bold")], plain_rows(lines))


def _gpu_page(gpu: GpuView, frame: Frame, room: _Room) -> list[Line]:
    lines = _findings([finding for finding in frame.node.findings if gpu.id in finding.devices], room.width)
    lines += _gpu(gpu, frame.node, room.width)
    each = room._replace(height=(room.height - len(lines) - 1) // 2 - CHART_TITLE_ROWS)
    watts = frame.trends.power.get(gpu.id, ())
    most_watts = gpu.power_limit_watts or max(filter(None, watts), default=1)
    lines += _chart("SM busy, %", frame.trends.activity.get(gpu.id, ()), 100, "good", each)
    return lines + _chart("Power, W", watts, most_watts, "warn", each)


def _rdu_page(tiles: Sequence[TileView], frame: Frame, room: _Room) -> list[Line]:
    ids = {tile.id for tile in tiles}
    findings = [finding for finding in frame.node.findings if ids.intersection(finding.devices)]
    lines = [*_findings(findings, room.width), *tile_rows(tiles, frame.trends, room.width), LEGEND, []]
    for pid, tile in {tile.pid: tile for tile in tiles if tile.pid}.items():
        lines += fact(f"PID {pid}", f"{tile.user or ''}  {tile.command or ''}", room.width)
    idlest = max(tiles, key=lambda tile: (bool(tile.pid), tile.idle_percent or 0))
    rest = room._replace(height=room.height - len(lines) - 1 - CHART_TITLE_ROWS)
    return lines + _chart(f"{idlest.id} busy, %", frame.trends.activity.get(idlest.id, ()), 100, "good", rest)


def _findings(findings: Sequence[Finding], width: int) -> list[Line]:
    if len(findings) > 1 and findings[0].cause == Cause.STRAGGLER:  # it repeats the rank's own cause
        findings = [findings[0], *findings[2:]]
    return [line for finding in findings for line in (*finding_lines(finding, width), [])]


def _facts(facts: dict[str, str | None], width: int) -> list[Line]:
    return [line for name, value in facts.items() if value for line in fact(name, value, width)]


def _chart(title: str, values: Sequence[int | None], top: float, style: str, room: _Room) -> list[Line]:
    count = min(2 * room.width, HISTORY, max(60, len(values)))
    shown = [None] * (count - len(values)) + list(values[-count:])
    rows = min(max(room.height, LEAST_CHART_ROWS), MOST_CHART_ROWS)
    chart = plots.history_chart(shown, top, room.width, rows, braille=room.braille)
    drawn = ([(part, style if n % 2 else "dim") for n, part in enumerate(_CURVE.split(row))] for row in chart)
    return [[], [(title, "bold"), (f"  the last {count} readings", "dim")], *drawn]


def _listed(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def _if_known(value: float | None, words: str) -> str | None:
    return None if value is None else words


def _roofline(gpu: GpuView) -> str:
    pipes = [value for value in (gpu.tensor_active_percent, gpu.float_active_percent) if value is not None]
    if not pipes:
        return "needs GPM's pipe and DRAM activity (NVIDIA Hopper and later)"
    roof = nearer_roof(max(pipes), gpu.dram_active_percent)
    return f"the {roof} roof is nearer" if roof else "it is doing nothing"


def _traffic(received: float | None, sent: float | None, both: float | None = None) -> str | None:
    if received is None:
        return _if_known(both, f"{rate(both)} both ways")
    return f"in {rate(received)} · out {rate(sent)}"


def _gpu(gpu: GpuView, node: NodeView, width: int) -> list[Line]:
    activity = _listed(
        f"SMs {percent(gpu.sm_active_percent)}",
        f"tensor {percent(gpu.tensor_active_percent)}",
        f"other arithmetic {percent(gpu.float_active_percent)}",
        f"DRAM {percent(gpu.dram_active_percent)}",
    )
    reserved, joules = gpu.memory_reserved_bytes, gpu.energy_joules
    facts = {
        "device": _listed(gpu.name, gpu.pci_address),
        "id": gpu.id,
        "state": _listed(state_word(gpu), gpu.note),
        "busy": f"SM {percent(gpu.sm_percent)} · memory {percent(gpu.memory_busy_percent)}",
        "activity": _if_known(gpu.sm_active_percent, activity),
        "roofline": _roofline(gpu),
        "memory": _listed(
            size_of(gpu.memory_used_bytes, gpu.memory_total_bytes),
            _if_known(reserved, f"{size(reserved)} reserved by the driver"),
        ),
        "power": _listed(
            f"{number(gpu.power_watts)} of {number(gpu.power_limit_watts)} W",
            f"{number(gpu.temperature_celsius)} °C",
            _if_known(joules, f"{(joules or 0) / 3.6e6:.2f} kWh since the driver was loaded"),
        ),
        "clocks": _listed(
            f"SM {number(gpu.sm_clock_mhz)} of {number(gpu.max_sm_clock_mhz)} MHz",
            f"memory {number(gpu.memory_clock_mhz)} MHz",
            f"held down by {', '.join(gpu.clock_reasons)}" if gpu.clock_reasons else None,
        ),
        "PCIe": _traffic(
            gpu.pcie_rx_bytes_per_second, gpu.pcie_tx_bytes_per_second, gpu.pcie_bytes_per_second
        ),
        "NVLink": _traffic(gpu.link_rx_bytes_per_second, gpu.link_tx_bytes_per_second),
    }
    lines = _facts(facts, width)
    for instance in gpu.mig_instances:
        memory = size_of(instance.memory_used_bytes, instance.memory_total_bytes)
        lines += fact("MIG", _listed(instance.name, memory, *(f"PID {pid}" for pid in instance.pids)), width)
    commands = {process.pid: process.command or UNSEEN for process in node.processes}
    for holder in gpu.processes or ():
        command = short_command(commands.get(holder.pid) or holder.name or "")[:200]
        use = _listed(size(holder.memory_bytes), f"SM {percent(holder.sm_percent)}", command)
        lines += fact(f"PID {holder.pid}", use, width)
    return lines


def _process(process: ProcessView, node: NodeView, width: int) -> list[Line]:
    if process.role == Role.UNSEEN:
        role = UNSEEN
    else:
        role = _listed(
            f"worker of process {process.trainer}" if process.trainer else process.role,
            _if_known(process.rank, f"rank {process.rank}"),
            f"child of {process.parent}",
            f"state {process.state}",
            plural(process.threads or 0, "thread"),
            f"running for {duration(process.age_seconds)}",
        )
    on_device, split = process.device_memory_bytes, process.proportional_bytes
    facts = {
        "command": process.command,
        "user": process.user,
        "role": role,
        "devices": _listed(device_names(node, process.devices), _if_known(on_device, size(on_device))),
        "CPU": percent(process.cpu_percent),
        "cores": _listed(process.cores, "none of them near its GPU" if process.far_from_device else None),
        "memory": _listed(
            f"{size(process.memory_bytes)} resident",
            _if_known(split, f"{size(split)} with shared pages split"),
        ),
        "in MPI": _if_known(process.mpi_percent, percent(process.mpi_percent)),
    }
    lines = _facts(facts | (_loader_facts(process) if process.role == Role.TRAINER else {}), width)
    for worker in node.processes:
        if worker.trainer == process.pid:
            use = _listed(
                f"{percent(worker.cpu_percent)} CPU", f"cores {worker.cores}", size(worker.memory_bytes)
            )
            lines += fact(f"  PID {worker.pid}", use, width)
    return lines


def _loader_facts(trainer: ProcessView) -> dict[str, str | None]:
    main = _listed(
        f"waits for data {percent(trainer.wait_percent)}",
        f"queued for a core {percent(trainer.queued_percent)}",
        f"on disk {percent(trainer.disk_percent)}",
    )
    if not (loader := trainer.loader):
        return {"main thread": main, "workers": "none"}
    guess = "a guess, as this PyTorch does not name them" if loader.guessed else None
    return {
        "main thread": main,
        "workers": _listed(
            f"{loader.workers} at work", f"{loader.idle_workers} idle", f"cores {loader.cores}", guess
        ),
        "their time": _listed(
            f"running {percent(loader.running_percent)}",
            f"queued for a core {percent(loader.queued_percent)}",
            f"on disk {percent(loader.disk_percent)}",
            f"asleep {percent(loader.asleep_percent)}",
        ),
    }
