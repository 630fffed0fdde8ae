"""Takes a stream of samples, live or recorded, and gives the report of all that it has seen."""

from pathlib import PurePath

from perfmon.errors import PerfmonError
from perfmon.monitor import Monitor
from perfmon.reports.document import Document
from perfmon.reports.figures import failure, phrases, ratio, seconds
from perfmon.reports.recorded.blocks import figures, screen_blocks
from perfmon.reports.recorded.details import detail_blocks
from perfmon.reports.recorded.findings import FindingLog
from perfmon.reports.recorded.hosts import runs_through_srun
from perfmon.reports.recorded.node import NodeTotals
from perfmon.reports.recorded.summary import Summary, summarize
from perfmon.reports.recorded.timeline import Timeline
from perfmon.reports.recorded.verdict import judge
from perfmon.samples import GAP_SOURCE, Sample, Status, Tick
from perfmon.text import plural


class Evaluation:
    def __init__(self) -> None:
        self._monitor = Monitor()
        self._findings = FindingLog(self._monitor)
        self._timeline = Timeline()
        self._nodes: dict[str, NodeTotals] = {}
        self._start = 0.0
        self._gaps = 0
        self._first_gap: str | None = None
        self._mpi_problem: str | None = None

    def add(self, sample: Sample) -> None:
        reading = sample.reading
        if self._monitor.add(sample) and isinstance(reading, Tick):
            self._findings.note(reading.interval)
        if reading is None:
            self._add_news(sample)
        elif sample.node:
            node = self._nodes.get(sample.node) or self._admit(sample)
            node.add(sample.time, reading)
            if isinstance(reading, Tick):
                self._timeline.add(max(0.0, sample.time - self._start), reading.interval, node.moment())

    def _admit(self, sample: Sample) -> NodeTotals:
        if not self._nodes:
            self._start = sample.time
        state = next(node for node in self._monitor.nodes if node.name == sample.node)
        return self._nodes.setdefault(sample.node, NodeTotals(sample.node, sample.time, state.devices))

    def _add_news(self, sample: Sample) -> None:
        if sample.source == GAP_SOURCE:
            self._gaps += 1
            self._first_gap = self._first_gap or sample.message
        elif sample.source == "mpi" and sample.status != Status.OK:
            self._mpi_problem = sample.message

    def document(self, name: str) -> Document:
        if not self._nodes:
            raise PerfmonError(f"{name}: expected readings of a node, and the recording has none")
        tasks = list(self._nodes.values())
        first_read = {key: gpu.first_time for task in tasks for key, gpu in task.devices.gpus.items()}
        findings = self._findings.findings(first_read)
        summary = summarize(tasks, findings)
        verdict = judge(summary, findings)
        simulated = any(node.devices.simulated for node in self._monitor.nodes)
        charts = self._timeline.charts(
            ratio(summary.cores, len(tasks)), summary.memory_limit_bytes, len(tasks) > 1
        )
        notes = self._notes(summary)
        return Document(
            kind="recording",
            title=summary.command or name,
            subtitle=self._subtitle(summary, simulated, name),
            verdict=verdict,
            blocks=[
                *screen_blocks(summary, findings, verdict.cause, notes),
                *charts,
                *detail_blocks(summary, findings),
            ],
            data={
                "findings": [found.as_finding() for found in findings],
                "simulated": simulated,
                "notes": [text for _, text in notes],
                **vars(summary),
            },
            figures=figures(summary),
            processors={
                "GPUs": sum(1 for gpu in summary.gpus if gpu.busy_percent != 0),
                "tiles": len(summary.tiles),
                "ranks": len(summary.ranks) or int(any(task.processes.ranks for task in tasks)),
                "cores": summary.cores or 0,
                "nodes": len(summary.nodes),
            },
        )

    def _subtitle(self, summary: Summary, simulated: bool, name: str) -> str:
        where = next(iter(self._nodes)) if len(self._nodes) == 1 else plural(len(summary.nodes), "node")
        parts = [
            simulated and where != "simulated" and "simulated",
            # A vendor's log that names no node stands under its file's name, which is the title already.
            (summary.command or where != PurePath(name).stem) and where,
            summary.job and f"job {summary.job}",
            seconds(summary.real_seconds),
            failure(summary.exit_status),
        ]
        return phrases(parts)

    def _notes(self, summary: Summary) -> list[tuple[str, str]]:
        """What is missing from the figures, and why."""
        tasks = self._nodes.values()
        notes = [("Counters", task.result.counters_note) for task in tasks if task.result][:1]
        if summary.slow_ranks is None:
            notes.append(("MPI", self._mpi_problem))
        if any(map(runs_through_srun, tasks)):
            notes.append(("Caution", "srun's tasks are not its children: use `srun perfmon run`"))
        if any(task.lacks_footprints for task in tasks):
            notes.append(("Caution", "memory is the largest process's: the sum of all was never sampled"))
        if self._gaps:
            notes.append(("Caution", f"{plural(self._gaps, 'gap')}: {self._first_gap}"))
        return [(label, text) for label, text in notes if text]
