"""The process tree, with each trainer's loader workers summed up in one row."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from perfmon import units
from perfmon.model.snapshot import LoaderView, NodeView, ProcessView
from perfmon.text import plural
from perfmon.ui.frame import Choices, Drawn
from perfmon.ui.lines import Line, Panel, window
from perfmon.ui.table import Cell, Column, Table

UNSEEN = "not visible here: another container, or hidden"
SORTS: dict[str, Callable[[ProcessView], float]] = {
    "cpu": lambda process: -round((process.cpu_percent or 0) / 5),  # in steps, so that rows hold still
    "memory": lambda process: -(process.memory_bytes or 0),
    "wait": lambda process: -(process.wait_percent or 0),
    "pid": lambda process: process.pid,
}
_COLUMNS = (
    Column("pid", "PID", 7, right=True),
    Column("user", "user", 8, spare=5),
    Column("command", "command", 22, grow=200),
    Column("devices", "device", 8, spare=2),
    Column("cpu", "CPU", 5, right=True),
    Column("wait", "waits", 5, right=True, spare=1),
    Column("queued", "queued", 6, right=True, spare=3),
    Column("disk", "disk", 4, right=True, spare=3),
    Column("asleep", "asleep", 6, right=True, spare=6),
    Column("cores", "cores", 9, right=True, spare=4),
    Column("memory", "memory", 8, right=True, spare=2),
    Column("device_memory", "GPU mem", 8, right=True, spare=7),
)


class Entry(NamedTuple):
    process: ProcessView
    branch: str
    workers: Sequence[ProcessView] = ()  # if given, the row stands for this trainer's workers

    @property
    def key(self) -> tuple[str, str]:
        return "workers" if self.workers else "process", str(self.process.pid)


@lru_cache(maxsize=256)
def short_command(command: str) -> str:
    """Without the folders of the program and its script, which push the telling part out of sight."""
    return " ".join(
        re.sub(r"^[\w.~/][^:=]*/(?=[^/]{2,}$)", "", word) if number < 3 else word
        for number, word in enumerate(command.split(" "))
    )


def _matches(process: ProcessView, wanted: str) -> bool:
    return wanted in f"{process.pid} {process.user} {process.name} {process.command} {process.role}".lower()


def entries(processes: Sequence[ProcessView], suspects: Collection[int], choices: Choices) -> list[Entry]:
    """The tree as shown: jobs first, with the suspects at their head. A filter makes it a flat list."""
    order = SORTS[choices.sort]
    if choices.filter:
        found = (process for process in processes if _matches(process, choices.filter.lower()))
        return [Entry(process, "") for process in sorted(found, key=order)]
    by_pid = {process.pid: process for process in processes}
    children: dict[int | None, list[ProcessView]] = {}
    workers: dict[int, list[ProcessView]] = {}
    for process in processes:
        if process.trainer:
            workers.setdefault(process.trainer, []).append(process)
        else:
            children.setdefault(process.parent if process.parent in by_pid else None, []).append(process)
    leading = set()
    for process in processes:
        ancestor = process if process.role in ("trainer", "rank", "unseen") else None
        while ancestor and ancestor.pid not in leading:
            leading.add(ancestor.pid)
            ancestor = by_pid.get(ancestor.parent or 0)

    def walk(parent: int | None, indent: str) -> Iterator[Entry]:
        below = children.get(parent, [])
        if parent in workers:
            own = workers[parent or 0]
            yield Entry(by_pid[parent or 0], indent + ("├ " if below else "└ "), own)
            for worker in sorted(own, key=order) if choices.workers else ():
                yield Entry(worker, indent + ("│   " if below else "    "))
                yield from walk(worker.pid, indent + ("│   " if below else "    "))
        jobs_first = choices.sort == "cpu"
        below = sorted(
            below,
            key=lambda p: (
                not p.ours,
                *((-(p.pid in suspects), p.pid) if jobs_first and p.pid in leading else (1, order(p))),
            ),
        )
        for process in below:
            last = process is below[-1]
            yield Entry(process, "" if parent is None else indent + ("└ " if last else "├ "))
            if len(indent) < 60:
                yield from walk(process.pid, "" if parent is None else indent + ("  " if last else "│ "))

    return list(walk(None, ""))


def _share(percent: float | None, alarm: float) -> Cell:
    return units.percent(percent), "dim" if not percent else "warn bold" if percent >= alarm else ""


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
    return gpus[0].label if len(ids) == 1 else f"GPU {units.format_ranges(gpu.index for gpu in gpus)}"


def _process_cells(entry: Entry, node: NodeView) -> dict[str, Cell]:
    process = entry.process
    trainer = process.role == "trainer"
    command: Line = [(entry.branch, "frame")]
    if process.rank is not None:
        command.append((f"rank {process.rank} ", "accent"))
    command.append((short_command((process.command or "")[:300]), "bold" if trainer else ""))
    if process.role == "unseen" and node.host.cores:
        command.append((f" ({UNSEEN})" if process.command else UNSEEN, "dim"))
    cells: dict[str, Cell] = {
        "pid": (str(process.pid), "dim"),
        "user": (process.user or "", "dim"),
        "command": command,
        "devices": (device_names(node, process.devices), "good") if process.devices else "",
        "cpu": _share(process.cpu_percent, float("inf")),
        "cores": (f"far {process.cores}", "warn bold")
        if process.far_from_device
        else (process.cores or "", "dim"),
        "memory": units.size(process.memory_bytes),
        "device_memory": units.size(process.device_memory_bytes) if process.device_memory_bytes else "",
    }
    if trainer:
        cells |= {
            "wait": _share(process.wait_percent, 25),
            "queued": _share(process.queued_percent, 30),
            "disk": _share(process.disk_percent, 15),
        }
    return cells


def _columns(node: NodeView) -> list[Column]:
    """Without those that would be empty on this node."""
    unwanted = set() if node.gpus else {"device_memory"} if node.tiles else {"device_memory", "devices"}
    if all(process.role != "trainer" for process in node.processes):
        unwanted |= {"wait", "queued", "disk", "asleep"}
    return [column for column in _COLUMNS if column.key not in unwanted]


def process_panel(node: NodeView, choices: Choices, panel: Panel, height: int | None) -> Drawn:
    listed = entries(node.processes, {pid for finding in node.findings for pid in finding.pids}, choices)
    keys: list[object] = [entry.key for entry in listed]
    rows = len(listed) if height is None else height - panel.edges - 1
    shown = window(len(listed), keys.index(choices.chosen) if choices.chosen in keys else 0, rows)
    table = Table(_columns(node), panel.inner)
    body = [table.header(choices.sort)]
    for number in shown:
        entry = listed[number]
        loader = entry.process.loader
        cells = (
            _worker_cells(entry, loader, choices.workers)
            if entry.workers and loader
            else _process_cells(entry, node)
        )
        body.append(
            table.row(
                cells, "chosen" if entry.key == choices.chosen else None if entry.process.ours else "dim"
            )
        )
    if not listed:
        why = next((c.message for c in node.collectors if c.name == "processes" and c.status != "ok"), None)
        none = "none matches" if choices.filter else "none holds a device, and none of yours is busy"
        body.append([(why or none, "dim")])
    title: Line = [
        ("Processes", "bold"),
        *([(f" with '{choices.filter}'", "accent bold")] if choices.filter else []),
    ]
    note = f"{len(shown)} of {len(listed)} · " if len(shown) < len(listed) else ""
    return Drawn(panel.draw(title, body, height, [(f"{note}by {choices.sort}", "dim")]), keys)
