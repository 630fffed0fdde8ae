"""Pages of text: the topology, and a Python stack."""

from perfmon.model.snapshot import CollectorView, NodeView, ProcessView
from perfmon.model.topology import describe
from perfmon.samples import Status
from perfmon.ui.frame import Frame
from perfmon.ui.lines import Line, wrap
from perfmon.ui.listing import Listing, plain_rows
from perfmon.ui.panels.processes import device_names

LABEL = 13
MOST_STACK_LINES, MOST_STACK_COLUMNS = 2000, 1000
_STATUS_STYLES = {Status.FAILED: "bad bold", Status.OK: "good"}


def fact(name: str, value: str, width: int, style: str = "dim") -> list[Line]:
    rows = wrap(value, width - LABEL - 1)
    return [
        [((name if not number else "").ljust(LABEL + 1), style), (row, "")] for number, row in enumerate(rows)
    ]


def _far_warning(process: ProcessView, node: NodeView) -> Line:
    who = f"Process {process.pid}"
    if process.rank is not None:
        who = f"Rank {process.rank} (process {process.pid})"
    devices = device_names(node, process.devices)
    return [(f"{who} runs on cores {process.cores}, far from {devices}", "warn bold")]


def _failed_first(collector: CollectorView) -> tuple[bool, bool, str]:
    return collector.status != Status.FAILED, collector.status != Status.OK, collector.name


def topology_listing(frame: Frame, width: int) -> Listing:
    topology, node = frame.trends.topology, frame.node
    lines = [_far_warning(process, node) for process in node.processes if process.far_from_device]
    described = describe(topology) if topology else ["No topology has been read."]
    lines += [[(line, "")] for line in described]
    lines += [[], [("Collectors", "bold")]]
    for collector in sorted(node.collectors, key=_failed_first):
        status = f"{collector.status}: {collector.message}" if collector.message else collector.status
        lines += fact(collector.name, status, width, _STATUS_STYLES.get(collector.status, "dim"))
    return Listing([("Topology", "bold")], plain_rows(lines))


def stack_listing(pid: str, stack: str, width: int) -> Listing:
    lines: list[Line] = []
    for line in stack.splitlines()[:MOST_STACK_LINES]:
        style = "" if line.startswith(" ") else "bold"
        lines += [[(row, style)] for row in wrap(line[:MOST_STACK_COLUMNS], width)]
    return Listing([("Python stack", "bold"), (f" of process {pid}", "dim")], plain_rows(lines))
