"""A run's figures in words."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from perfmon.reports.document import Block, Chart, Facts, Figure, Share, Shares, Table
from perfmon.reports.figures import (
    digits,
    joules,
    known,
    mean,
    metric,
    ratio,
    seconds,
    small_share,
    summed_seconds,
    total,
    watts,
)
from perfmon.reports.recorded.findings import WORKING, RunFinding
from perfmon.reports.recorded.hosts import JOB, NODE, Transfer
from perfmon.reports.recorded.summary import Summary, TimeShare
from perfmon.reports.recorded.verdict import cost, headline
from perfmon.text import clip, plural
from perfmon.units import MIB, format_ranges, number, percent, rate, share, size

NOT_MEASURED = "not measured"
FORK_BYTES = 10 * MIB  # the kernel starts a command's peak at the size of the process that forked it
BALANCES: dict[str, tuple[str, Callable[[float], str]]] = {
    "device_percent": ("devices", percent),
    "rank_mpi_share": ("ranks in MPI", share),
    "rank_busy_cores": ("ranks' busy cores", lambda value: number(value, 1)),
    "node_device_percent": ("nodes' devices", percent),
    "node_busy_cores": ("nodes' busy cores", lambda value: number(value, 1)),
}


def figures(summary: Summary) -> list[Figure]:
    return [
        Figure("Real time", summary.real_seconds, seconds),
        Figure("Devices busy", summary.device_percent, percent),
        Figure("CPU efficiency", summary.cpu_efficiency, share),
        Figure("Peak memory", summary.peak_memory_bytes, size),
        Figure("Energy", summary.energy_joules, joules),
        Figure("Mean power", summary.mean_watts, watts),
        Figure("User time", summary.user_seconds, seconds),
        Figure("System time", summary.sys_seconds, seconds),
        Figure("Read", summary.storage.read_bytes, size),
        Figure("Written", summary.storage.written_bytes, size),
        Figure("Lost waiting", summary.waited_seconds, summed_seconds),
        Figure("Instr./cycle", summary.instructions_per_cycle, digits),
    ]


def screen_blocks(
    summary: Summary, findings: Sequence[RunFinding], lead: str | None, notes: Sequence[tuple[str, str]]
) -> list[Block]:
    """`lead` is the cause that the verdict has named already."""
    rows = [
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
        *notes,
    ]
    return [
        *_time("GPU time", summary.gpu_time, WORKING, least=0.005),
        *_time("Tile time", summary.tile_time, "exec", least=0),
        Facts("The limits", [(label, text) for label, text in rows if text]),
    ]


def _join(parts: Iterable[str | float | None]) -> str:
    return " · ".join(part for part in parts if isinstance(part, str) and part)


def _time(title: str, parts: Sequence[TimeShare] | None, useful: str, least: float) -> list[Block]:
    rows = [
        Share(part.state, part.share, f"{digits(round(part.device_hours, 5))} device-h", part.state == useful)
        for part in parts or ()
        if part.share >= least or part.state == useful
    ]
    return [Shares(title, rows)] if rows else []


def _compute(summary: Summary) -> str:
    scopes = {node.scope for node in summary.nodes}
    whose = (
        " (whole node)"
        if NODE in scopes
        else " (whole job)"
        if JOB in scopes and summary.exit_status is not None
        else ""
    )
    cpu = summary.cpu_efficiency is not None and (
        f"CPU efficiency {share(summary.cpu_efficiency)}: "
        f"{number(summary.busy_cores, 1)} of {plural(summary.cores or 0, 'core')}{whose}"
    )
    devices = summary.device_percent is not None and f"devices {percent(summary.device_percent)} busy"
    return _join([devices, cpu]) or NOT_MEASURED


def _storage(summary: Summary) -> str:
    io = summary.storage
    if io.read_bytes is None:
        return NOT_MEASURED
    return (
        f"read {size(io.read_bytes)} at {rate(io.read_bytes_per_second)} · "
        f"wrote {size(io.written_bytes)} at {rate(io.written_bytes_per_second)}"
    )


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
    return _join(parts) or NOT_MEASURED


def _memory(summary: Summary) -> str:
    node = max(summary.nodes, key=lambda node: node.peak_memory_bytes or 0)
    peak, limit = node.peak_memory_bytes, node.memory_limit_bytes
    against = f", {share(ratio(peak, limit))} of the {node.memory_limit_of}'s {size(limit)}" if limit else ""
    where = f" on {clip(node.name, 20)}" if len(summary.nodes) > 1 else ""
    bound = "at most " if summary.exit_status is not None and (peak or 0) < FORK_BYTES else ""
    on_gpu = max(known(gpu.peak_memory_bytes for gpu in summary.gpus), default=None)
    return (
        _join([peak and f"peak {bound}{size(peak)}{where}{against}", on_gpu and f"GPU {size(on_gpu)}"])
        or NOT_MEASURED
    )


def _balance(summary: Summary) -> str:
    spreads = _join(
        f"{label} {show(spread.minimum)}/{show(spread.mean)}/{show(spread.maximum)}"
        for key, (label, show) in BALANCES.items()
        if (spread := summary.balance[key])
    )
    slow = f" for rank {clip(format_ranges(summary.slow_ranks), 20)}" if summary.slow_ranks else ""
    waited = (
        summary.waited_seconds and f"the others waited {summed_seconds(summary.waited_seconds)} in all{slow}"
    )
    return _join([spreads and f"min/mean/max: {spreads}", waited])


def _energy(summary: Summary) -> str:
    counts = Counter(part.part for node in summary.nodes for part in node.energy)
    if not counts:
        return f"{NOT_MEASURED}: no GPU counter or RAPL reading spans the run"
    parts = ", ".join(plural(count, part) for part, count in counts.items())
    lacks = "" if "CPU package" in counts else "; not the CPUs"
    return f"{joules(summary.energy_joules)}, a mean of {watts(summary.mean_watts)}: {parts}{lacks}"


def _counters(summary: Summary) -> str:
    if not summary.counters:
        return ""
    counts = [f"{metric(count)} {event}" for event, count in summary.counters.items() if count is not None]
    unknown = ", ".join(event for event, count in summary.counters.items() if count is None)
    per_cycle = summary.instructions_per_cycle
    return _join(
        [per_cycle and f"{per_cycle:.2f} instructions per cycle", *counts, unknown and f"unknown: {unknown}"]
    )


def _gpu_roof(summary: Summary) -> str:
    pipes, dram = (
        mean(gpu.pipe_active_percent for gpu in summary.gpus),
        mean(gpu.dram_active_percent for gpu in summary.gpus),
    )
    roof = summary.nearer_gpu_roof
    return f"{roof} is nearer: pipes {percent(pipes)} active, DRAM {percent(dram)}" if roof else ""


def _request(summary: Summary) -> str:
    request = summary.request
    return _join([request.options(), request.note]) if request else ""


def _also(summary: Summary, findings: Sequence[RunFinding], lead: str | None) -> str:
    causes = [cause for cause in dict.fromkeys(found.finding.cause for found in findings) if cause != lead]
    costs = ((cause, cost(summary, findings, cause)) for cause in causes)
    return _join(cause if part is None else f"{cause} ({small_share(part)})" for cause, part in costs)


def detail_blocks(summary: Summary, findings: Sequence[RunFinding]) -> list[Block]:
    found = [
        (
            each.finding.cause,
            f"{headline(summary, each)} ({_join(each.finding.evidence)}), "
            f"for {seconds(each.seconds)}. {each.finding.advice}",
        )
        for each in findings
    ]
    devices = [
        (
            device.node,
            f"{device.label} {device.name or ''}",
            percent(device.busy_percent),
            size(device.peak_memory_bytes),
            joules(device.energy_joules),
            watts(device.mean_watts),
        )
        for device in (*summary.gpus, *summary.tiles)
    ]
    nodes = [
        (
            node.name,
            percent(node.device_percent),
            f"{number(node.busy_cores, 1)}/{digits(node.cores)}",
            size(node.peak_memory_bytes),
            size(node.storage.read_bytes),
            size(node.storage.written_bytes),
            joules(total(part.joules for part in node.energy)),
        )
        for node in summary.nodes
        if len(summary.nodes) > 1
    ]
    ranks = [
        (
            str(rank.rank),
            rank.node,
            seconds(rank.wall_seconds),
            seconds(rank.cpu_seconds),
            seconds(rank.mpi_seconds),
        )
        for rank in summary.ranks
    ]
    in_mpi = [(rank.rank, rank.mpi_seconds) for rank in summary.ranks]
    tables = [
        Table("Devices", ("Node", "Device", "Busy", "Peak memory", "Energy", "Power"), devices, 2, True),
        Table(
            "Nodes", ("Node", "Devices", "Cores", "Peak memory", "Read", "Written", "Energy"), nodes, 1, True
        ),
        Table("Ranks", ("Rank", "Node", "Wall", "CPU", "In MPI"), ranks, 2, True),
    ]
    return [
        Facts("Findings", found, detail=True),
        Chart("Balance", "rank", "s in MPI", {"time in MPI": in_mpi}, bars=True),
        *(table for table in tables if table.rows),
    ]
