"""A run's figures in words."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from perfmon.reports.document import Block, Facts, Figure, Share, Shares
from perfmon.reports.figures import (
    decimals,
    digits,
    joules,
    known,
    metric,
    phrases,
    scaled,
    seconds,
    small_share,
    summed_seconds,
    total,
    watts,
)
from perfmon.reports.recorded.cautions import CAUTION, left_out
from perfmon.reports.recorded.devices import EXECUTING
from perfmon.reports.recorded.findings import WORKING, RunFinding
from perfmon.reports.recorded.hosts import JOB, NODE, Transfer
from perfmon.reports.recorded.summary import Summary, TimeShare, roof_activity
from perfmon.reports.recorded.verdict import cost
from perfmon.text import clip, plural
from perfmon.units import MIB, format_ranges, number, percent, rate, share, size

NOT_MEASURED = "not measured"
SAME_SPAN = 0.02  # meters are read a moment before a command starts, and a moment after it ends
FORK_BYTES = 10 * MIB  # the kernel starts a command's peak at the size of the process that forked it
BALANCES: dict[str, tuple[str, Callable[[float], str]]] = {
    "device_percent": ("devices", percent),
    "rank_mpi_share": ("ranks in MPI", share),
    "rank_busy_cores": ("ranks' busy cores", lambda value: number(value, 1)),
    "node_device_percent": ("nodes' devices", percent),
    "node_busy_cores": ("nodes' busy cores", lambda value: number(value, 1)),
}


def figures(summary: Summary) -> list[Figure]:
    steps = summary.steps
    working = scaled(summary.working_share, 100)
    is_as_busy = abs((working or 0) - (summary.device_percent or 0)) < 1
    return [
        Figure("Real time", summary.real_seconds, seconds, is_total=True),
        Figure("Steps a second", steps.steps_per_second if steps else None, digits),
        Figure("Devices busy", summary.device_percent, percent),
        Figure("Devices working", working, percent, minor=is_as_busy),
        Figure("CPU efficiency", summary.cpu_efficiency, share),
        Figure("Peak memory", summary.peak_memory_bytes, size),
        Figure("Energy", summary.energy_joules, joules, is_total=True),
        Figure("Mean power", summary.mean_watts, watts),
        Figure("Start-up", steps.start_up_seconds if steps else None, seconds),
        Figure("User time", summary.user_seconds, seconds, is_total=True),
        Figure("System time", summary.sys_seconds, seconds, is_total=True),
        Figure("Read", summary.storage.read_bytes, size, is_total=True),
        Figure("Written", summary.storage.written_bytes, size, is_total=True),
        Figure("Lost waiting", summary.waited_seconds, summed_seconds, is_total=True),
        Figure("Instr./cycle", summary.instructions_per_cycle, digits),
    ]


def screen_blocks(
    summary: Summary, findings: Sequence[RunFinding], lead: str | None, notes: Sequence[tuple[str, str]]
) -> list[Block]:
    """`lead` is the cause that the verdict has named already."""
    rows = [
        ("Left out", left_out(summary)),
        ("Steps", summary.steps.in_words() if summary.steps else None),
        ("Compute", _compute(summary)),
        ("I/O", _storage(summary)),
        ("Communication", _communication(summary)),
        ("Memory", _memory(summary)),
        ("Balance", _balance(summary)),
        ("Energy", _energy(summary)),
        ("Counters", _counters(summary)),
        ("GPU roof", _gpu_roof(summary)),
        ("Would fit", _request(summary)),
        ("Also", _also(summary, findings, lead)),
        *(note for note in notes if note[0] != CAUTION),
    ]
    return [
        Facts(CAUTION, [note for note in notes if note[0] == CAUTION]),
        *_time("GPU time", summary.gpu_time, WORKING, least=0.005),
        *_time("Tile time", summary.tile_time, EXECUTING, least=0),
        Facts("The limits", [(label, text) for label, text in rows if text]),
    ]


def _time(title: str, parts: Sequence[TimeShare] | None, useful: str, least: float) -> list[Block]:
    if not parts:
        return []
    hours = sum(part.device_hours for part in parts)
    unit, per_hour = _device_time_unit(hours)
    places = decimals(hours * per_hour)  # the same for all, so that they line up
    rows = [
        Share(
            part.state, part.share, f"{part.device_hours * per_hour:,.{places}f} {unit}", part.state == useful
        )
        for part in parts
        if part.share >= least or part.state == useful
    ]
    return [Shares(title, rows)]


def _device_time_unit(hours: float) -> tuple[str, int]:
    """Its name, and how many of it make an hour."""
    if hours >= 1:
        return "device-h", 1
    return ("device-min", 60) if hours * 60 >= 5 else ("device-s", 3600)


def _compute(summary: Summary) -> str:
    scopes = {node.scope for node in summary.nodes}
    whose = ""
    if NODE in scopes:
        whose = " (whole node)"
    elif JOB in scopes and summary.exit_status is not None:  # more than the command that was run
        whose = " (whole job)"
    cpu = summary.cpu_efficiency is not None and (
        f"CPU efficiency {share(summary.cpu_efficiency)}: "
        f"{number(summary.busy_cores, 1)} of {plural(summary.cores or 0, 'core')}{whose}"
    )
    devices = summary.device_percent is not None and f"devices {percent(summary.device_percent)} busy"
    return phrases([devices, cpu]) or NOT_MEASURED


def _storage(summary: Summary) -> str:
    def moved(verb: str, count: float | None, per_second: float | None) -> str:
        return f"{verb} {size(count)}" + (f" at {rate(per_second)}" if count else "")

    io = summary.storage
    if io.read_bytes is None:
        return NOT_MEASURED
    read = moved("read", io.read_bytes, io.read_bytes_per_second)
    return f"{read} · {moved('wrote', io.written_bytes, io.written_bytes_per_second)}"


def _communication(summary: Summary) -> str:
    def both_ways(name: str, transfer: Transfer) -> str | None:
        if transfer.read_bytes is None:
            return None
        return (
            f"{name} {rate(transfer.read_bytes_per_second)} in, {rate(transfer.written_bytes_per_second)} out"
        )

    pcie = total(gpu.pcie_bytes_per_second for gpu in summary.gpus)
    link = total(gpu.link_bytes_per_second for gpu in summary.gpus)
    parts = [
        both_ways("node's network", summary.network),
        both_ways("InfiniBand", summary.infiniband),
        pcie is not None and f"PCIe {rate(pcie)}",
        link is not None and f"NVLink {rate(link)}",
    ]
    return phrases(parts) or NOT_MEASURED


def _memory(summary: Summary) -> str:
    node = max(summary.nodes, key=lambda node: node.peak_memory_bytes or 0)
    peak, limit = node.peak_memory_bytes, node.memory_limit_bytes
    against = (
        f", {small_share((peak or 0) / limit)} of the {node.memory_limit_of}'s {size(limit)}" if limit else ""
    )
    where = f" on {clip(node.name, 20)}" if len(summary.nodes) > 1 else ""
    bound = "at most " if summary.exit_status is not None and (peak or 0) < FORK_BYTES else ""
    on_gpu = max(known(gpu.peak_memory_bytes for gpu in summary.gpus), default=None)
    return (
        phrases([peak and f"peak {bound}{size(peak)}{where}{against}", on_gpu and f"GPU {size(on_gpu)}"])
        or NOT_MEASURED
    )


def _balance(summary: Summary) -> str:
    spreads = phrases(
        f"{label} {show(spread.minimum)}/{show(spread.mean)}/{show(spread.maximum)}"
        for key, (label, show) in BALANCES.items()
        if (spread := summary.balance[key])
    )
    slow = f" for rank {clip(format_ranges(summary.slow_ranks), 20)}" if summary.slow_ranks else ""
    waited = (
        summary.waited_seconds and f"the others waited {summed_seconds(summary.waited_seconds)} in all{slow}"
    )
    return phrases([spreads and f"min/mean/max: {spreads}", waited])


def _energy(summary: Summary) -> str:
    counts = Counter(part.part for node in summary.nodes for part in node.energy)
    if not counts:
        return f"{NOT_MEASURED}: no GPU counter or RAPL reading spans the run"
    parts = ", ".join(plural(count, part) for part, count in counts.items())
    lacks = "" if "CPU package" in counts else "; not the CPUs"
    mean = f"a mean of {watts(summary.mean_watts)}"
    if not math.isclose(summary.energy_seconds or 0, summary.real_seconds, rel_tol=SAME_SPAN):
        mean += f" over the {seconds(summary.energy_seconds)} metered"
    return f"{joules(summary.energy_joules)}, {mean}: {parts}{lacks}"


def _counters(summary: Summary) -> str:
    if not summary.counters:
        return ""
    counts = [f"{metric(count)} {event}" for event, count in summary.counters.items() if count is not None]
    unknown = ", ".join(event for event, count in summary.counters.items() if count is None)
    per_cycle = summary.instructions_per_cycle
    return phrases(
        [per_cycle and f"{per_cycle:.2f} instructions per cycle", *counts, unknown and f"unknown: {unknown}"]
    )


def _gpu_roof(summary: Summary) -> str:
    pipes, dram = roof_activity(summary.gpus)
    roof = summary.nearer_gpu_roof
    return f"{roof} is nearer: pipes {percent(pipes)} active, DRAM {percent(dram)}" if roof else ""


def _request(summary: Summary) -> str:
    request = summary.request
    return phrases([request.options(), request.note]) if request else ""


def _also(summary: Summary, findings: Sequence[RunFinding], lead: str | None) -> str:
    causes = dict.fromkeys(found.finding.cause for found in findings if not found.bystander)
    costs = ((cause, cost(summary, findings, cause)) for cause in causes if cause != lead)
    own = [cause if part is None else f"{cause} ({small_share(part)})" for cause, part in costs]
    others = dict.fromkeys(found.finding.cause for found in findings if found.bystander)
    return phrases([*own, *(f"{cause} (in a process with no device)" for cause in others)])
