"""What a reader must know before trusting a run's figures: what failed, and what they lack."""

from collections.abc import Iterator, Sequence

from perfmon.model.devices import name_labels
from perfmon.reports.figures import how_it_failed, seconds
from perfmon.reports.recorded.devices import GpuTotals
from perfmon.reports.recorded.hosts import runs_through_srun
from perfmon.reports.recorded.node import NodeTotals
from perfmon.reports.recorded.summary import Summary
from perfmon.samples import GAP_SOURCE, NOTE_SOURCE, Sample, Status
from perfmon.text import plural
from perfmon.units import duration

CAUTION = "Caution"
MOST_OF_A_KIND = 3  # more would push the figures off the screen
NOTABLE_SILENCE = 0.02  # of the run: a device that missed fewer readings has the same figures


class News:
    """What the samples that hold no reading have told."""

    def __init__(self) -> None:
        self.gaps = 0
        self.first_gap: str | None = None
        self.mpi_problem: str | None = None
        self.reader_notes: dict[str, None] = {}

    def add(self, sample: Sample) -> None:
        if sample.source == GAP_SOURCE:
            self.gaps += 1
            self.first_gap = self.first_gap or sample.message
        elif sample.source == NOTE_SOURCE and sample.message:
            self.reader_notes[sample.message] = None
        elif sample.source == "mpi" and sample.status != Status.OK:
            self.mpi_problem = sample.message


def all_notes(summary: Summary, tasks: Sequence[NodeTotals], news: News) -> list[tuple[str, str]]:
    """Each with its label."""
    cautions = []
    if failed := how_it_failed(summary.exit_status):
        cautions.append(f"the command {failed}")
    cautions += _first_few(device_outages(tasks))
    cautions += _holes(summary, tasks)
    cautions += _first_few([*_silent_nodes(tasks), *_silent_gpus(tasks)])
    if any(map(runs_through_srun, tasks)):
        cautions.append("srun's tasks are not its children: use `srun perfmon run`")
    if any(task.lacks_footprints for task in tasks):
        cautions.append("memory is the largest process's: the sum of all was never sampled")
    if news.gaps:
        cautions.append(f"{plural(news.gaps, 'gap')}: {news.first_gap}")
    cautions += _first_few(list(news.reader_notes))
    notes = [("Counters", task.result.counters_note) for task in tasks if task.result][:1]
    if summary.slow_ranks is None:
        notes.append(("MPI", news.mpi_problem))
    return [(CAUTION, text) for text in cautions] + [(label, text) for label, text in notes if text]


def left_out(summary: Summary) -> str:
    """The devices that are in none of the figures."""
    devices = summary.unused_devices
    if not devices:
        return ""
    nodes = {device.node for device in devices}
    if len(nodes) > 1:
        which = f"{len(devices)} devices on {len(nodes)} nodes"
    else:
        which = name_labels([device.label for device in devices])
        which += f" on {devices[0].node}" if len(summary.nodes) > 1 else ""
    return f"{which}: not used by the run"


def device_outages(tasks: Sequence[NodeTotals]) -> list[str]:
    """A sentence for each GPU that was lost or hung, but for those that other work held."""
    start = min(task.first_time for task in tasks)
    sentences = {}
    for task in tasks:
        for key, gpu in task.devices.gpus.items():
            outage = gpu.outage
            if not outage or (gpu.foreign and not gpu.used):
                continue
            until = "on" if outage.end == gpu.time else f"to {seconds(outage.end - start)}"
            when = f"from {seconds(outage.start - start)} {until}"
            sentences[task.host_name, key] = f"{_name(gpu, task, tasks)} was {outage.status} {when}"
    return list(sentences.values())


def _first_few(sentences: list[str]) -> list[str]:
    if len(sentences) <= MOST_OF_A_KIND:
        return sentences
    *first, last = sentences[:MOST_OF_A_KIND]
    return [*first, f"{last}; and {len(sentences) - MOST_OF_A_KIND} more like it"]


def _name(gpu: GpuTotals, task: NodeTotals, tasks: Sequence[NodeTotals]) -> str:
    is_one_node = all(other.host_name == task.host_name for other in tasks)
    return gpu.label if is_one_node else f"{gpu.label} on {task.host_name}"


def _holes(summary: Summary, tasks: Sequence[NodeTotals]) -> list[str]:
    task = max(tasks, key=lambda task: task.holes.seconds)
    holes = task.holes
    if not holes.count:
        return []
    where = f" on {task.host_name}" if len(summary.nodes) > 1 else ""
    first = seconds(holes.first_start - min(each.first_time for each in tasks))
    when = f"from {first} on" if holes.count == 1 else f"in {holes.count} gaps, the first at {first}"
    rest = seconds(max(0.0, summary.real_seconds - holes.seconds))
    return [f"no readings{where} for {duration(holes.seconds)}, {when}: shares are of the other {rest}"]


def _silent_nodes(tasks: Sequence[NodeTotals]) -> Iterator[str]:
    start, end = min(task.first_time for task in tasks), max(task.last_time for task in tasks)
    for task in tasks:
        if task.result:  # its command was watched from start to end
            continue
        if task.first_time - start > task.longest_silence:
            yield f"no readings of {task.name} until {seconds(task.first_time - start)}"
        if end - task.last_time > task.longest_silence:
            yield f"no readings of {task.name} after {seconds(task.last_time - start)}"


def _silent_gpus(tasks: Sequence[NodeTotals]) -> Iterator[str]:
    """Those that dropped out, or whose collector did, while the rest of their node was read."""
    start = min(task.first_time for task in tasks)
    for task in tasks:
        read = task.last_time - task.first_time - task.holes.seconds
        gpus = task.own_gpus()
        for gpu in gpus:
            if gpu.outage or not gpu.busy.seconds:
                continue
            # A fallback may have taken it over under another id.
            same = [other for other in gpus if other.label == gpu.label]
            unread = read - sum(other.busy.seconds for other in same)
            last = max(other.time for other in same)
            if last < task.devices.last_time - _lag(task):
                yield f"{_name(gpu, task, tasks)} is missing from the readings after {seconds(last - start)}"
            elif unread > max(task.longest_silence, NOTABLE_SILENCE * read):
                yield f"{_name(gpu, task, tasks)} has no readings for {duration(unread)} of the run"


def _lag(task: NodeTotals) -> float:
    """How far one vendor's last reading may be behind another's."""
    vendors = {gpu.latest.vendor for gpu in task.devices.gpus.values()}
    return task.longest_silence if len(vendors) > 1 else 0.0
