"""Views that are a page of text to scroll."""

from collections.abc import Sequence

from perfmon.model.topology import describe
from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, beside, block, wrap
from perfmon.ui.panels.processes import device_names

LABEL = 13
HELP = {
    "Keys": (
        ("tab  1-5  0", "next view; one by its number; all nodes. esc goes back"),
        ("e", "the events: every stall so far, and what it cost"),
        ("↑ ↓  enter", "choose a device, process, node or event, and open it"),
        ("space", "pause; sampling and recording go on"),
        ("← →  , .", "back or on 5 s (with shift, 60 s); back or on one interval"),
        ("[ ]  g", "previous or next stall; go to a time"),
        ("home end", "the start; the end or, when live, the present"),
        ("- +  l", "slower or faster; loop"),
        ("/  o  t", "filter the processes; sort them; list each loader worker"),
        ("s", "the Python stack of the chosen process, through py-spy"),
        ("r", "start or stop recording, with the history so far"),
        ("i  j", "hide free devices; switch among your Slurm jobs"),
        ("q", "quit"),
    ),
    "Timeline": (
        ("lowest", "the least busy device that the job holds: the one to suspect"),
        ("mean", "the hatched part reaches up to the mean of those devices"),
        ("busy cores", "how many of the allowed cores were working"),
        ("━━ stall", "while a device was kept waiting; a gap means no reading"),
    ),
    "GPUs": (
        ("SM busy", "time in which any kernel ran, even one that waits for other ranks"),
        ("tensor", "how much of the tensor cores' capacity is used (Hopper and later)"),
        ("mem busy", "time in which memory was read or written, not how full it is"),
        ("memory", "in use, of the total; the driver's own reserve is left out"),
        ("power", "draw and limit; 100% busy at low power is often only waiting"),
        ("°C  MHz", "core temperature and SM clock"),
        ("PCIe NVLink", "bytes arriving each second from the host, and from other GPUs"),
        ("waiting", "looks busy, but waits for a slower rank"),
        ("–", "unknown, which never counts as zero or as a stall"),
    ),
    "Tiles": (
        ("▆ exec", "running the model"),
        ("▄ pload", "loading a section's program"),
        ("▂ aload", "loading a section's arguments"),
        ("· idle", "on a held tile, time spent waiting for the host"),
        ("chkpt quiesce", "housekeeping, normally about 0"),
        ("underfed", "more time in loads than in execution"),
    ),
    "Host": (
        ("cores", "each core's load, by NUMA node; a dot is a core that is not allowed"),
        ("allowed", "what the job's allocation, affinity, cpuset and quota leave it"),
        ("memory shm", "in use without file cache, of the limit; /dev/shm carries batches"),
        ("disk NFS", "bytes read and written each second, by the whole node"),
        ("net IB", "bytes in and out each second, on Ethernet and InfiniBand"),
        ("waits", "time in which some task waited for a core, for I/O or for memory"),
        ("iowait", "time that cores idled with I/O outstanding"),
        ("efficiency", "the job's CPU time over allocated cores × elapsed time, as in seff"),
    ),
    "Processes": (
        ("CPU", "100% is one core; for loader workers, the mean of those that work"),
        ("waits", "time that the trainer is blocked waiting for its next batch"),
        ("queued", "time ready to run with no core free"),
        ("disk", "time blocked on a disk or a network file system"),
        ("asleep", "the rest. These four are read in a stall and in the process views"),
        ("cores", "its affinity; 'far' means none of them is near its GPU"),
        ("memory", "resident; for the workers together, shared pages count once"),
        ("in MPI", "a rank's time inside MPI libraries; the slow rank has the least"),
    ),
}


def page(title: Line, body: Sequence[Line], choices: Choices, width: int, height: int) -> Drawn:
    panel = Panel(width, tight=False)
    rows = height - panel.edges
    choices.scroll = max(0, min(choices.scroll, len(body) - rows))
    more: Line = [(f"↑↓ {choices.scroll + rows} of {len(body)} lines", "dim")] if len(body) > rows else []
    return Drawn(panel.draw(title, body[choices.scroll :], height, more))


def fact(name: str, value: str, width: int, style: str = "dim") -> list[Line]:
    rows = wrap(value, width - LABEL - 1)
    return [
        [((name if not number else "").ljust(LABEL + 1), style), (row, "")] for number, row in enumerate(rows)
    ]


def help_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    two = width >= 170
    room = (width - 4) // 2 if two else width - 4
    sections: list[list[Line]] = [
        [[(heading, "bold")], *(line for name, text in rows for line in fact(name, text, room, "accent")), []]
        for heading, rows in HELP.items()
    ]
    body = [line for section in sections for line in section]
    if two:
        halves = [[line for section in half for line in section] for half in (sections[:3], sections[3:])]
        body = beside(*(block(half, room, max(map(len, halves))) for half in halves))
    return page([("Help", "bold")], body, choices, width, height)


def topology_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    topology, node = frame.trends.topology, frame.node
    text = describe(topology) if topology else ["No topology has been read."]
    body: list[Line] = [[(line, "")] for line in text]
    for process in node.processes:
        if process.far_from_device:
            who = (
                f"Process {process.pid}"
                if process.rank is None
                else f"Rank {process.rank} (process {process.pid})"
            )
            far = f"{who} runs on cores {process.cores}, far from {device_names(node, process.devices)}"
            body.insert(0, [(far, "warn bold")])
    body += [[], [("Collectors", "bold")]]
    for collector in sorted(node.collectors, key=lambda c: (c.status != "failed", c.status != "ok", c.name)):
        style = {"ok": "good", "failed": "bad bold"}.get(collector.status, "dim")
        status = f"{collector.status}: {collector.message}" if collector.message else collector.status
        body += fact(collector.name, status, width - 4, style)
    return page([("Topology", "bold")], body, choices, width, height)


def stack_page(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    body: list[Line] = [
        [(row, "" if line.startswith(" ") else "bold")]
        for line in choices.stack.splitlines()[:2000]
        for row in wrap(line[:1000], width - 4)
    ]
    title: Line = [
        ("Python stack", "bold"),
        (f" of process {choices.target[1] if choices.target else ''}", "dim"),
    ]
    return page(title, body, choices, width, height)
