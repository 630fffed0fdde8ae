"""The process tree, with each trainer's loader workers summed up in one row."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from perfmon import units
from perfmon.model.devices import name_labels
from perfmon.model.snapshot import LoaderView, NodeView, ProcessView, Role
from perfmon.samples import Status
from perfmon.text import plural
from perfmon.ui.frame import Choices, Drawn
from perfmon.ui.lines import Line, Panel
from perfmon.ui.listing import Kind, Listing, Row, SortKey, Target, target_of
from perfmon.ui.panels.progress import rate_cell
from perfmon.ui.table import Cell, Column, Table

UNSEEN = "not visible here: another container, or hidden"
MOST_INDENT = 60
JOB_ROLES = (Role.TRAINER, Role.RANK, Role.UNSEEN)
SORTS: dict[str, Callable[[ProcessView], float]] = {  # those that the sort key goes through
    "cpu": lambda process: -round((process.cpu_percent or 0) / 5),  # in steps, so that rows hold still
    "memory": lambda process: -(process.memory_bytes or 0),
    "wait": lambda process: -(process.wait_percent or 0),
    "pid": lambda process: process.pid,
}
COLUMN_SORTS: dict[str, SortKey[ProcessView]] = {
    **SORTS,
    "user": lambda process: process.user or "",
    "command": lambda process: process.name or "",
    "devices": lambda process: -len(process.devices),
    "steps": lambda process: process.progress.steps_per_second if process.progress else math.inf,
    "queued": lambda process: -(process.queued_percent or 0),
    "disk": lambda process: -(process.disk_percent or 0),
    "asleep": lambda process: -(process.loader.asleep_percent or 0) if process.loader else 0,
    "cores": lambda process: process.cores or "",
    "device_memory": lambda process: -(process.device_memory_bytes or 0),
}
_COLUMNS = (
    Column("pid", "PID", 7, right=True),
    Column("user", "user", 8, spare=5),
    Column("command", "command", 22, grow=200),
    Column("devices", "device", 8, spare=2),
    Column("steps", "steps/s", 7, right=True, spare=3),
    Column("cpu", "CPU", 5, right=True),
    Column("wait", "waits", 5, right=True, spare=1),
    Column("queued", "queued", 6, right=True, spare=3),
    Column("disk", "disk", 4, right=True, spare=3),
    Column("asleep", "asleep", 6, right=True, spare=6),
    Column("cores", "cores", 9, right=True, spare=4),
    Column("memory", "memory", 8, right=True, spare=2),
    Column("device_memory", "GPU mem", 8, right=True, spare=7),
)
# Once the workers have been probed, a narrow table keeps how they spend their time, whatever else it drops.
_WORKER_TIME = ("queued", "disk", "asleep")


class Entry(NamedTuple):
    process: ProcessView
    branch: str
    workers: Sequence[ProcessView] = ()  # if given, the row stands for this trainer's workers

    @property
    def key(self) -> tuple[str, str]:
        return Kind.WORKERS if self.workers else Kind.PROCESS, str(self.process.pid)


@lru_cache(maxsize=256)
def short_command(command: str) -> str:
    """Without the folders of the program and its script, which push the telling part out of sight."""
    return " ".join(
        re.sub(r"^[\w.~/][^:=]*/(?=[^/]{2,}$)", "", word) if number < 3 else word
        for number, word in enumerate(command.split(" "))
    )


def _matches(process: ProcessView, wanted: str) -> bool:
    return wanted in f"{process.pid} {process.user} {process.name} {process.command} {process.role}".lower()


class _Tree:
    """Jobs first, with the suspects at their head, and each trainer's workers under one row."""

    def __init__(self, processes: Sequence[ProcessView], suspects: Collection[int], choices: Choices) -> None:
        self._suspects, self._choices = suspects, choices
        self._order = COLUMN_SORTS[choices.sort]
        self._by_pid = {process.pid: process for process in processes}
        self._children: dict[int | None, list[ProcessView]] = {}
        self._workers: dict[int, list[ProcessView]] = {}
        self._jobs: set[int] = set()  # the job's processes and their ancestors
        for process in processes:
            if process.trainer:
                self._workers.setdefault(process.trainer, []).append(process)
            else:
                parent = process.parent if process.parent in self._by_pid else None
                self._children.setdefault(parent, []).append(process)
            if process.role in JOB_ROLES:
                self._add_job(process)

    def _add_job(self, process: ProcessView | None) -> None:
        while process and process.pid not in self._jobs:
            self._jobs.add(process.pid)
            process = self._by_pid.get(process.parent or 0)

    def _place(self, process: ProcessView) -> tuple[bool, int, float | str]:
        if self._choices.sort == "cpu" and process.pid in self._jobs:
            return not process.ours, -(process.pid in self._suspects), process.pid
        return not process.ours, 1, self._order(process)

    def roots(self) -> Iterator[Entry]:
        for process in sorted(self._children.get(None, ()), key=self._place):
            yield Entry(process, "")
            yield from self._below(process, "")

    def _below(self, parent: ProcessView, indent: str) -> Iterator[Entry]:
        children = sorted(self._children.get(parent.pid, ()), key=self._place)
        if parent.pid in self._workers:
            yield from self._loader(parent, indent, is_last=not children)
        for child in children:
            is_last = child is children[-1]
            yield Entry(child, indent + ("└ " if is_last else "├ "))
            if len(indent) < MOST_INDENT:
                yield from self._below(child, indent + ("  " if is_last else "│ "))

    def _loader(self, trainer: ProcessView, indent: str, is_last: bool) -> Iterator[Entry]:
        workers = self._workers[trainer.pid]
        yield Entry(trainer, indent + ("└ " if is_last else "├ "), workers)
        if self._choices.workers:
            indent += "    " if is_last else "│   "
            for worker in sorted(workers, key=self._order):
                yield Entry(worker, indent)
                yield from self._below(worker, indent)


def entries(processes: Sequence[ProcessView], suspects: Collection[int], choices: Choices) -> list[Entry]:
    """The tree as shown. A filter makes it a flat list."""
    if not choices.filter:
        return list(_Tree(processes, suspects, choices).roots())
    found = (process for process in processes if _matches(process, choices.filter.lower()))
    return [Entry(process, "") for process in sorted(found, key=COLUMN_SORTS[choices.sort])]


def _share(percent: float | None, alarm: float) -> Cell:
    if not percent:
        return units.percent(percent), "dim"
    return units.percent(percent), "warn bold" if percent >= alarm else ""


def _worker_cells(entry: Entry, loader: LoaderView, expanded: bool) -> dict[str, Cell]:
    words = plural(loader.workers, "loader worker") + (", a guess" if loader.guessed else "")
    idle = f" + {loader.idle_workers} idle" if loader.idle_workers else ""
    # Workers share most of their pages with the trainer, so their resident sizes do not add up.
    shares = [worker.proportional_bytes for worker in entry.workers]
    return {
        "command": [(entry.branch, "frame"), (f"{'▾' if expanded else '▸'} {words}", "teal"), (idle, "dim")],
        "cpu": _share(loader.running_percent, 85),
        "queued": _share(loader.queued_percent, 30),
        "disk": _share(loader.disk_percent, 15),
        "asleep": _share(loader.asleep_percent, 101),
        "cores": (loader.cores or "", "dim"),
        "memory": units.size(sum(filter(None, shares)) if all(shares) else None),
    }


def device_names(node: NodeView, ids: Sequence[str]) -> str:
    gpus = [gpu for gpu in node.gpus if gpu.id in ids]
    if not gpus:
        return plural(len(ids), "tile") if ids else ""
    return name_labels([gpu.label for gpu in gpus]).replace("GPUs", "GPU")  # the column is narrow


def _process_cells(entry: Entry, node: NodeView) -> dict[str, Cell]:
    process = entry.process
    trainer = process.role == Role.TRAINER
    command: Line = [(entry.branch, "frame")]
    if process.rank is not None:
        command.append((f"rank {process.rank} ", "accent"))
    command.append((short_command((process.command or "")[:300]), "bold" if trainer else ""))
    if process.role == Role.UNSEEN and node.host.cores:
        command.append((f" ({UNSEEN})" if process.command else UNSEEN, "dim"))
    cells: dict[str, Cell] = {
        "pid": (str(process.pid), "dim"),
        "user": (process.user or "", "dim"),
        "command": command,
        "devices": (device_names(node, process.devices), "good") if process.devices else "",
        "cpu": _share(process.cpu_percent, float("inf")),
        "cores": (process.cores or "", "dim"),
        "memory": units.size(process.memory_bytes),
        "device_memory": units.size(process.device_memory_bytes) if process.device_memory_bytes else "",
    }
    if process.far_from_device:
        cells["cores"] = (f"far {process.cores}", "warn bold")
    if trainer:
        cells |= {
            "steps": rate_cell(process.progress),
            "wait": _share(process.wait_percent, 25),
            "queued": _share(process.queued_percent, 30),
            "disk": _share(process.disk_percent, 15),
        }
    return cells


def _columns(node: NodeView) -> list[Column]:
    """Without those that would be empty on this node."""
    unwanted = set()
    if not node.gpus:
        unwanted.add("device_memory")
    if not node.gpus and not node.tiles:
        unwanted.add("devices")
    if all(process.role != Role.TRAINER for process in node.processes):
        unwanted |= {"wait", "queued", "disk", "asleep"}
    if not any(process.progress for process in node.processes):
        unwanted.add("steps")
    wanted = [column for column in _COLUMNS if column.key not in unwanted]
    if any(process.loader and process.loader.asleep_percent is not None for process in node.processes):
        return [column._replace(spare=0) if column.key in _WORKER_TIME else column for column in wanted]
    return wanted


def _why_empty(node: NodeView, choices: Choices) -> str:
    for collector in node.collectors:
        if collector.name == "processes" and collector.status != Status.OK and collector.message:
            return collector.message
    return "none matches" if choices.filter else "none holds a device, and none of yours is busy"


def process_listing(node: NodeView, choices: Choices, width: int, chosen: Target | None) -> Listing:
    table = Table(_columns(node), width)

    def draw(entry: Entry, target: Target) -> Line:
        if entry.workers and entry.process.loader:
            cells = _worker_cells(entry, entry.process.loader, choices.workers)
        else:
            cells = _process_cells(entry, node)
        if target == chosen:
            return table.row(cells, "chosen")
        return table.row(cells, None if entry.process.ours else "dim")

    suspects = {pid for finding in node.findings for pid in finding.pids}
    rows = []
    for entry in entries(node.processes, suspects, choices):
        target = Target(Kind.WORKERS if entry.workers else Kind.PROCESS, str(entry.process.pid))
        rows.append(Row(partial(draw, entry, target), (target,)))
    heading = [table.header(choices.sort)]
    if not rows:
        heading.append([(_why_empty(node, choices), "dim")])
    title: Line = [("Processes", "bold")]
    if choices.filter:
        title.append((f" with '{choices.filter}'", "accent bold"))
    return Listing(title, rows, heading, [(f"by {choices.sort.replace('_', ' ')}", "dim")], table)


def process_panel(node: NodeView, choices: Choices, panel: Panel, height: int | None) -> Drawn:
    chosen = target_of(choices.chosen)
    listing = process_listing(node, choices, panel.inner, chosen)
    return Drawn(listing.framed(panel, height, chosen), [target[:2] for target in listing.targets])
