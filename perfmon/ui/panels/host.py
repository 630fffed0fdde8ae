"""The cores as a heat map, and the host's memory and traffic."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from perfmon import units
from perfmon.causes import Cause
from perfmon.model.snapshot import HostView, NodeView, VerdictState
from perfmon.samples import Status
from perfmon.text import plural
from perfmon.ui.charts import area, bar, dots, level
from perfmon.ui.lines import Line, Panel, Span, flowed, joined, width_of

LABEL = 7
METER = 24  # cells for one core's bar and figure
IDLE_PERCENT, HOT_PERCENT = 8, 60  # where a core's colour changes
HIGH_IOWAIT_PERCENT, HIGH_PRESSURE_PERCENT = 20, 30
MOST_CORES_ON_ONE_LINE = 16  # with the figures beside them


def _heat(percent: int | None) -> str:
    if not percent or percent < IDLE_PERCENT:
        return "frame"
    return "host" if percent < HOT_PERCENT else "accent"


def _groups(host: HostView) -> dict[str, list[int]]:
    count = len(host.core_percent) or host.cores or 0
    groups = {
        f"NUMA {node}": cores
        for node, listed in sorted(host.numa_cores.items())
        if (cores := sorted(core for core in units.parse_ranges(listed) if core < count))
    }
    return groups if len(groups) > 1 else {"cores": list(range(count))}


def _merged(spans: Sequence[Span]) -> Line:
    return [
        ("".join([words for words, _ in run]), style)
        for style, run in groupby(spans, key=lambda span: span[1])
    ]


def _cells(host: HostView, cores: Sequence[int], paired: bool) -> list[Span]:
    """A cell for each core or, in braille, for each two. A core that is not allowed is a dot."""
    allowed, percents = units.parse_ranges(host.allowed_list or ""), host.core_percent
    values = [percents[core] if core < len(percents) else None for core in cores]
    if not paired:
        return [
            (level(v), _heat(v)) if core in allowed else ("·", "frame")
            for core, v in zip(cores, values, strict=True)
        ]
    heights = [
        dots(None if v is None else v / 100, 1) if c in allowed else 0
        for c, v in zip(cores, values, strict=True)
    ]
    glyphs = area(heights + [0] * (len(heights) % 2), 1)[0]
    return [
        ("·", "frame") if glyph == " " else (glyph, _heat(max(v or 0 for v in values[2 * n : 2 * n + 2])))
        for n, glyph in enumerate(glyphs)
    ]


def _heat_map(host: HostView, width: int, *, paired: bool = False) -> list[Line]:
    """As dense as it can be, with small NUMA nodes side by side."""
    across = max(1, width - LABEL)
    parts: list[Line] = []
    for name, cores in _groups(host).items():
        cells = _cells(host, cores, paired)
        for first in range(0, len(cells), across):
            parts.append(
                [(("" if first else name).ljust(LABEL), "dim"), *_merged(cells[first : first + across])]
            )
    return flowed(parts, width)


def _roomy_heat_map(host: HostView, width: int, cell_width: int = 1) -> list[Line]:
    """In eights, on rows of equal length."""
    most = max(1, (width - LABEL + 1) // (8 * cell_width + 1))
    lines: list[Line] = []
    for name, cores in _groups(host).items():
        cells = [
            (glyph * min(2, cell_width) + " " * (cell_width - 2), style)
            for glyph, style in _cells(host, cores, False)
        ]
        eights = [[*cells[first : first + 8], (" ", "frame")] for first in range(0, len(cells), 8)]
        across = math.ceil(len(eights) / math.ceil(len(eights) / most)) if eights else 1
        for first in range(0, len(eights), across):
            row = [cell for eight in eights[first : first + across] for cell in eight][:-1]
            lines.append([(("" if first else name).ljust(LABEL), "dim"), *_merged(row)])
    return lines


def _meters(host: HostView, width: int) -> list[Line]:
    across = max(1, (width + 2) // (METER + 2))
    cells = (width + 2) // across - 2 - 9
    allowed, groups = units.parse_ranges(host.allowed_list or ""), _groups(host)
    lines: list[Line] = []
    for name, cores in groups.items():
        meters: list[Line] = []
        for core in cores:
            value = host.core_percent[core] if core < len(host.core_percent) else None
            style = _heat(max(IDLE_PERCENT, value or 0)) if core in allowed else "frame"
            figure = (units.percent(value).rjust(5), "" if core in allowed else "frame")
            meters.append([(f"{core:<4}", "dim"), *bar((value or 0) / 100, cells, style), figure])
        lines += [[(name, "dim")]] * (len(groups) > 1) + flowed(meters, width)
    return lines


def _figure(name: str, value: str, alarm: bool = False) -> Line:
    return [] if value == units.UNKNOWN else [(f"{name} ", "dim"), (value, "warn bold" if alarm else "")]


def _brief(node: NodeView) -> list[Line]:
    """The figures for a single line, the most telling first."""
    host = node.host
    sources = {"read": host.disk, "NFS": host.nfs, "net": host.network, "IB": host.infiniband}
    figures = [_figure("mem", units.size_of(host.memory_used_bytes, host.memory_limit_bytes))]
    is_saving = any(finding.cause == Cause.CHECKPOINT for finding in node.findings)
    if is_saving or node.verdict.state == VerdictState.QUIZ:
        for name, view in (("write", host.disk), ("NFS write", host.nfs)):
            if view:
                figures.append(_figure(name, units.rate(view.written_bytes_per_second)))
    if node.job:
        figures.append(_figure("CPU efficiency", units.share(node.job.cpu_efficiency)))
    figures += [
        _figure(name, units.rate(view.read_bytes_per_second)) for name, view in sources.items() if view
    ]
    return [
        *figures,
        _figure(
            "iowait", units.percent(host.iowait_percent), (host.iowait_percent or 0) > HIGH_IOWAIT_PERCENT
        ),
        _figure("shm", units.size(host.shm_used_bytes)),
    ]


def _gauge(name: str, used: int | None, total: int | None, width: int) -> Line:
    if used is None or not total:
        return []
    style = "bad" if used > 0.9 * total else "accent"
    return [
        (name.ljust(LABEL), "dim"),
        *bar(used / total, max(1, width - LABEL - 14), style),
        (units.size_of(used, total).rjust(14), ""),
    ]


def _details(node: NodeView, width: int) -> list[Line]:
    host, job = node.host, node.job

    def labelled(name: str, *parts: Line) -> list[Line]:
        rows = flowed([part for part in parts if part], width - LABEL)
        return [[((name if not n else "").ljust(LABEL), "dim"), *row] for n, row in enumerate(rows)]

    lines = [
        _gauge("memory", host.memory_used_bytes, host.memory_limit_bytes, width),
        _gauge("shm", host.shm_used_bytes, host.shm_total_bytes, width),
    ]
    for name, view, words in (
        ("disk", host.disk, ("read", "write")),
        ("NFS", host.nfs, ("read", "write")),
        ("net", host.network, ("in", "out")),
        ("IB", host.infiniband, ("in", "out")),
    ):
        if view:
            rates = (view.read_bytes_per_second, view.written_bytes_per_second)
            lines += labelled(
                name,
                *(
                    [(f"{w:<5}", "dim"), (units.rate(r).rjust(9), "")]
                    for w, r in zip(words, rates, strict=True)
                ),
            )
    waits = {
        "cpu": host.cpu_pressure_percent,
        "io": host.io_pressure_percent,
        "memory": host.memory_pressure_percent,
        "iowait": host.iowait_percent,
    }
    lines += labelled(
        "waits",
        *(
            _figure(name, units.percent(value), (value or 0) > HIGH_PRESSURE_PERCENT)
            for name, value in waits.items()
        ),
    )
    if job:
        shape = (
            f"{plural(job.tasks, 'task')} × {plural(job.cores_per_task or 1, 'core')}" if job.tasks else ""
        )
        lines += labelled(
            "job",
            [(shape, "")] if shape else [],
            _figure("busy", f"{units.number(job.busy_cores, 1)}/{units.number(job.allocated_cores)}"),
            _figure("CPU efficiency", units.share(job.cpu_efficiency)),
            _figure("file cache", units.size(job.memory_cache_bytes)),
        )
    return [line for line in lines if line]


def _trouble(node: NodeView) -> list[Line]:
    why = next((c.message for c in node.collectors if c.name == "host" and c.status != Status.OK), None)
    return [[(why or "no readings of the host", "dim")]]


def has_host(node: NodeView) -> bool:
    """A vendor's log has no host at all, which differs from one that cannot be read."""
    return node.host.cores is not None or any(collector.name == "host" for collector in node.collectors)


def host_rows(node: NodeView, width: int) -> list[int]:
    """The rows that it can use, the least first: every core, then a line of figures too, then everything."""
    host = node.host
    if host.cores is None:
        return [1, 1, 1] if has_host(node) else [0, 0, 0]
    cores = _meters(host, width) if host.cores <= 8 else _roomy_heat_map(host, width)
    least = min(len(cores), len(_heat_map(host, width, paired=True)))
    return [least, least + 1, len(cores) + len(_details(node, width))]


def host_heights(node: NodeView, panel: Panel) -> tuple[int, int]:
    """The height that it would like, and the least at which every core and a line of figures show."""
    _, brief, full = host_rows(node, panel.inner)
    return (full + panel.edges, brief + panel.edges) if full else (0, 0)


def host_title(host: HostView) -> Line:
    if host.cores is None:
        return [("Host", "bold")]
    return [
        ("Host", "bold"),
        (f" {units.number(host.busy_cores, 1)}", "host bold"),
        (f" of {plural(host.allowed_cores or 0, 'allowed core')} busy", "dim"),
    ]


def host_lines(node: NodeView, width: int, height: int) -> list[Line]:
    """The richest layout that fits."""
    host = node.host
    if host.cores is None:
        return _trouble(node)
    details = _details(node, width) if height > 4 else []
    if details:
        for cores in _layouts(host, width, dense=False):
            spare = height - len(cores) - len(details)
            if spare >= 0:
                return [*cores, [], *details] if spare else [*cores, *details]
    for cores in _layouts(host, width, dense=True):
        if len(cores) < height:
            return [*cores, joined(_brief(node), width)]
    cores = _heat_map(host, width)
    if len(cores) == 1 and host.cores <= MOST_CORES_ON_ONE_LINE:
        return [[*cores[0], ("  ", ""), *joined(_brief(node), width - width_of(cores[0]) - 2)]]
    return cores if len(cores) <= height else _heat_map(host, width, paired=True)


def host_panel(node: NodeView, panel: Panel, height: int) -> list[Line]:
    lines = host_lines(node, panel.inner, height - panel.edges)
    return panel.draw(host_title(node.host), lines, height, host_note(node.host))


def _layouts(host: HostView, width: int, dense: bool) -> Iterator[list[Line]]:
    if (host.cores or 0) <= 32 and width >= METER:
        yield _meters(host, width)
    if width >= 8 * 3 + LABEL and (host.cores or 0) <= 128:
        yield _roomy_heat_map(host, width, cell_width=3)
    yield _roomy_heat_map(host, width)
    yield _heat_map(host, width)
    if dense:
        yield _heat_map(host, width, paired=True)


def host_note(host: HostView) -> Line:
    if host.cores is None:
        return []
    if host.quota_cores and host.quota_cores == host.allowed_cores:
        return [("a quota", "dim")]
    return [(f"{host.cores} on the node", "dim")] if host.cores != host.allowed_cores else []
