"""Takes a stream of samples, live or recorded, and gives the report of all that it has seen."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import PurePath

from perfmon.causes import Cause
from perfmon.diagnosis.verdict import suspected
from perfmon.errors import PerfmonError
from perfmon.moments import DATELESS_SECONDS, date_of
from perfmon.monitor import Monitor
from perfmon.reports.document import Document, Verdict
from perfmon.reports.figures import failure, phrases, ratio, seconds
from perfmon.reports.recorded.blocks import figures, screen_blocks
from perfmon.reports.recorded.cautions import News, all_notes, device_outages, left_out
from perfmon.reports.recorded.details import detail_blocks
from perfmon.reports.recorded.findings import FindingLog, RunFinding
from perfmon.reports.recorded.lead_in import LeadInFilter
from perfmon.reports.recorded.node import NodeTotals
from perfmon.reports.recorded.profiles import profile_blocks
from perfmon.reports.recorded.steps import StepLog
from perfmon.reports.recorded.summary import Summary, summarize
from perfmon.reports.recorded.timeline import Timeline
from perfmon.reports.recorded.verdict import judge
from perfmon.reports.recorded.wording import for_whole_run
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpus
from perfmon.text import plural


class Evaluation:
    def __init__(self) -> None:
        self._monitor = Monitor()
        self._findings = FindingLog(self._monitor)
        self._steps = StepLog()
        self._timeline = Timeline()
        self._nodes: dict[str, NodeTotals] = {}
        self._start = 0.0
        self._start_wall = 0.0
        self._news = News()
        self._lead_in = LeadInFilter()
        self._is_judged = True  # as far as the latest reading of a log

    def add(self, sample: Sample) -> None:
        reading = sample.reading
        if self._monitor.add(sample) and isinstance(reading, Tick):
            self._findings.note(reading.interval)
            self._steps.note(self._monitor.nodes)
            self._is_judged = True
        elif isinstance(reading, Gpus) and reading.seconds:
            self._is_judged = False
        elif sample.time < self._lead_in.until and isinstance(reading, Tick):
            self._steps.pass_over(self._monitor.nodes)
        for counted in self._lead_in.counted(sample):
            self._count(counted)

    def _count(self, sample: Sample) -> None:
        reading = sample.reading
        if reading is None:
            self._news.add(sample)
        elif sample.node:
            node = self._nodes.get(sample.node) or self._admit(sample)
            node.add(sample.time, reading)
            if isinstance(reading, Tick):
                self._timeline.add(max(0.0, sample.time - self._start), reading.interval, node.moment())

    def _admit(self, sample: Sample) -> NodeTotals:
        if not self._nodes:
            self._start, self._start_wall = sample.time, sample.wall
        state = next(node for node in self._monitor.nodes if node.name == sample.node)
        return self._nodes.setdefault(sample.node, NodeTotals(sample.node, sample.time, state.devices))

    def document(self, name: str) -> Document:
        if not self._nodes:
            raise PerfmonError(f"{name}: expected readings of a node, and the recording has none")
        if not self._is_judged:  # one node's ticks set the pace, and the others' last rows come after them
            self._monitor.conclude()
            self._findings.note(0.0)
        tasks = list(self._nodes.values())
        for task in tasks:
            task.note_holders()  # one may have come since the last table
        first_read = {
            (task.name, key): gpu.first_time for task in tasks for key, gpu in task.devices.gpus.items()
        }
        holders = {task.name: task.processes.holders for task in tasks}
        findings = self._findings.findings(first_read, holders, self._lead_in.until)
        self._mark_named_gpus(findings)
        summary = replace(summarize(tasks, findings), steps=self._steps.steps(self._start))
        findings = [for_whole_run(summary, found) for found in findings]
        verdict = judge(summary, findings, device_outages(tasks), self._doubt(summary))
        simulated = any(node.devices.simulated for node in self._monitor.nodes)
        charts = self._timeline.charts(
            ratio(summary.cores, len(tasks)), summary.memory_limit_bytes, len(tasks) > 1, self._stalls()
        )
        notes = all_notes(summary, tasks, self._news)
        started = self._started
        return Document(
            kind="recording",
            title=summary.command or name,
            subtitle=self._subtitle(summary, simulated, name),
            verdict=verdict,
            blocks=[
                *screen_blocks(summary, findings, verdict.cause, notes),
                *charts,
                *profile_blocks(self._monitor.episodes, [found.finding.cause for found in findings]),
                *detail_blocks(summary, findings),
            ],
            data={
                "findings": [found.as_finding() for found in findings],
                "simulated": simulated,
                "notes": [text for _, text in notes] + [text for text in [left_out(summary)] if text],
                "started": started and started.astimezone(timezone.utc).isoformat(timespec="seconds"),
                "working_share": summary.working_share,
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

    @property
    def _started(self) -> datetime | None:
        return date_of(self._start_wall) if self._start_wall >= DATELESS_SECONDS else None

    def _doubt(self, summary: Summary) -> Verdict | None:
        """What the screen suspected when the recording ended, unless the command then ended well."""
        if not self._monitor.suspicions or summary.exit_status == 0:
            return None
        last = suspected(self._monitor.suspicions[0])
        return Verdict(
            last.summary, last.evidence, "Record it for longer, or look with `perfmon stacks`.", doubtful=True
        )

    def _mark_named_gpus(self, findings: Sequence[RunFinding]) -> None:
        """A GPU that does no work is still the run's if a finding says why."""
        for found in findings:
            gpus = self._nodes[found.node].devices.gpus
            if found.finding.cause != Cause.HOST_STALL:
                for key in gpus.keys() & found.devices:
                    gpus[key].named = True

    def _stalls(self) -> list[tuple[float, float]]:
        """When the devices were held up or, with none, the processes, in seconds from the start."""
        has_devices = any(node.devices.by_id for node in self._monitor.nodes)
        return [
            (max(episode.start, self._lead_in.until) - self._start, episode.end - self._start)
            for episode in self._monitor.episodes
            if (episode.finding.devices or not has_devices)
            and not episode.finding.is_warning
            and episode.end > self._lead_in.until
        ]

    def _subtitle(self, summary: Summary, simulated: bool, name: str) -> str:
        where = next(iter(self._nodes)) if len(self._nodes) == 1 else plural(len(summary.nodes), "node")
        parts = [
            simulated and where != "simulated" and "simulated",
            # A vendor's log that names no node stands under its file's name, which is the title already.
            (summary.command or where != PurePath(name).stem) and where,
            summary.job and f"job {summary.job}",
            self._started is not None and f"{self._started:%Y-%m-%d}",
            seconds(summary.real_seconds),
            failure(summary.exit_status),
        ]
        return phrases(parts)
