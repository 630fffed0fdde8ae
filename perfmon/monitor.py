"""Folds a stream of samples into state, diagnoses it at each tick, and hands out snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.causes import PERIODIC
from perfmon.diagnosis.episodes import Episode, EpisodeLog
from perfmon.diagnosis.job import JobDiagnosis
from perfmon.diagnosis.node import NodeDiagnosis, Suspicion
from perfmon.diagnosis.states import device_states
from perfmon.diagnosis.verdict import has_just_slowed, verdict
from perfmon.diagnosis.where import Locator
from perfmon.model import views
from perfmon.model.devices import natural_order
from perfmon.model.node import NodeState
from perfmon.model.process_views import process_views
from perfmon.model.snapshot import Finding, HostView, NodeView, Snapshot
from perfmon.model.thinning import compact, thin
from perfmon.model.timeline import Point, Timeline
from perfmon.moments import iso_time
from perfmon.samples import CONNECTING, GAP_SOURCE, NOTE_SOURCE, LeadIn, Sample, Tick
from perfmon.samples.devices import Gpu, Tile
from perfmon.samples.topology import Topology

MANY_NODES = 128  # of more than this, a thinner history is kept
THINNING_SECONDS = 10.0
# A node's clock takes over the pace after this many intervals. A viewer that is behind leaves out ticks.
NODE_PACE_INTERVALS, VIEWER_PACE_INTERVALS = 1.5, 10.0


@dataclass(frozen=True)
class Trends:
    """What the screen draws of one node's past."""

    points: Sequence[Point]
    count: int  # of all points ever
    interval: float
    activity: dict[str, Sequence[int | None]]
    power: dict[str, Sequence[int | None]]
    topology: Topology | None
    steps: Sequence[float | None] = ()  # a second; it ends with `points`


class _Watched:
    def __init__(self, name: str) -> None:
        self.state = NodeState(name)
        self.diagnosis = NodeDiagnosis(self.state)
        self.timeline = Timeline()
        self.order = natural_order(name)
        self.thinned_at = 0.0


def _save_memory(watched: _Watched, sample: Sample) -> None:
    compact(watched.state, sample.reading)
    if isinstance(sample.reading, Tick) and sample.time - watched.thinned_at >= THINNING_SECONDS:
        watched.thinned_at = sample.time
        thin(watched.state, watched.timeline)


class Monitor:
    def __init__(self, job: str | None = None, *, charts: bool = False) -> None:
        self.now = 0.0
        self.wall = 0.0
        self.findings: dict[str, list[Finding]] = {}  # by node, worst first
        self.ledger = EpisodeLog()
        self.notice: tuple[float, str] | None = None  # the latest news of the feed itself, such as a gap
        self.job = job
        self._charts = charts
        self._diagnosis = JobDiagnosis()
        self._locator = Locator()
        self._nodes: dict[str, _Watched] = {}
        self._layouts: dict[str, Topology] = {}
        self._pacer: str | None = None
        self._missed_ticks = 0
        self._lead_in_until = 0.0

    @property
    def nodes(self) -> list[NodeState]:
        return [watched.state for watched in self._nodes.values()]

    @property
    def has_many_nodes(self) -> bool:
        return len(self._nodes) > MANY_NODES

    @property
    def episodes(self) -> Sequence[Episode]:
        return self.ledger.episodes

    @property
    def suspicions(self) -> list[Suspicion]:
        """Of hangs that have not lasted long enough to be findings."""
        return [
            watched.diagnosis.suspicion for watched in self._nodes.values() if watched.diagnosis.suspicion
        ]

    def is_calm(self) -> bool:
        """Whether nodes that were healthy a moment ago still are. It is far cheaper than a snapshot."""
        if self.findings or self.suspicions:
            return False
        nodes = self._nodes.values()
        return not any(each.state.is_stale(self.now) or has_just_slowed(each.diagnosis) for each in nodes)

    def node(self, name: str) -> NodeState:
        return self._nodes[name].state

    def choose_job(self, job: str | None) -> None:
        self.job = job
        for node in self.nodes:
            node.wanted_job = job

    def inherit_layout(self, other: "Monitor") -> None:
        """Take over the topologies, which are repeated more rarely than a short warm-up reaches."""
        for node in other.nodes:
            if node.topology:
                self._layouts[node.name] = node.topology

    def add(self, sample: Sample) -> bool:
        """Fold in a sample. True means that a new snapshot is due."""
        is_due = self.fold(sample)
        if is_due:
            self.conclude()
        return is_due and self.now >= self._lead_in_until

    def fold(self, sample: Sample) -> bool:
        """The quick half of `add`. After True, call `conclude` before folding any more."""
        if sample.source in (GAP_SOURCE, NOTE_SOURCE):
            self.notice = (sample.time, sample.message or "")
            return False
        if sample.node:
            watched = self._nodes.get(sample.node) or self._admit(sample.node)
            watched.state.add(sample)
            if self.has_many_nodes:
                _save_memory(watched, sample)
        tick = sample.reading
        if isinstance(tick, LeadIn):
            self._lead_in_until = max(self._lead_in_until, tick.until)
        if not isinstance(tick, Tick):
            return False
        # One clock paces the frames: the viewer's if there is one, else a node's until it goes quiet.
        if sample.node != self._pacer:
            patience = tick.interval * (NODE_PACE_INTERVALS if self._pacer else VIEWER_PACE_INTERVALS)
            if sample.node and self._pacer is not None and sample.time - self.now < patience:
                return False
            self._pacer = sample.node
        self._missed_ticks = round((sample.time - self.now) / max(tick.interval, 0.01)) - 1 if self.now else 0
        self.now, self.wall = sample.time, sample.wall
        return True

    def conclude(self) -> None:
        self._diagnose()
        if self._charts:
            self._chart(self._missed_ticks)

    def judge(self, node: NodeState, wall: float) -> None:
        """In place of `add`, for a node whose samples are folded elsewhere. Call it at each of its ticks."""
        watched = self._nodes.get(node.name) or self._admit(node.name)
        watched.state = watched.diagnosis.node = node
        self.now, self.wall = node.now, wall
        self._diagnose()

    def _admit(self, name: str) -> _Watched:
        last = next(reversed(self._nodes.values()), None)
        watched = self._nodes[name] = _Watched(name)
        watched.state.wanted_job, watched.state.topology = self.job, self._layouts.get(name)
        if last and watched.order < last.order:
            self._nodes = dict(sorted(self._nodes.items(), key=lambda item: item[1].order))
        return watched

    def _diagnose(self) -> None:
        live = [watched.diagnosis for watched in self._nodes.values() if not watched.state.is_stale(self.now)]
        self.findings = self.ledger.update(self._diagnosis.claims(live), self.now)
        self._locator.locate(
            self.findings, self.ledger.standing, {each.node.name: each.node for each in live}
        )

    def _chart(self, missed: int) -> None:
        for name, watched in self._nodes.items():
            node, timeline = watched.state, watched.timeline
            timeline.skip(missed)
            if node.is_stale(self.now):
                timeline.skip(1)
                continue
            ours = [watch.device for watch in watched.diagnosis.watches.values() if watch.device.measured]
            timeline.add(
                [device for device in ours if device.held] or ours, node.busy_cores(), node.steps_per_second()
            )
            stalls = [finding for finding in self.findings.get(name, ()) if not finding.is_warning]
            for stall in stalls[:1]:
                age = 0.0 if stall.cause in PERIODIC else stall.duration_seconds or 0.0  # not of all its dips
                timeline.mark(stall.cause, round(age / max(node.interval, 0.01)))

    def is_undecided(self) -> bool:
        """Whether a few more seconds of readings could well change what a snapshot says."""
        awaited = [w for w in self._nodes.values() if w.state.link_trouble in (None, CONNECTING)]
        return not awaited or any(w.state.is_stale(self.now) or w.diagnosis.is_undecided() for w in awaited)

    def snapshot(self, *, processes_of: str | None = None, ranks: bool = True) -> Snapshot:
        """With `processes_of`, the other nodes list only their ranks, or nothing: that is far cheaper."""
        waiting = self._waiting_devices()
        nodes = tuple(
            self._view(watched, waiting, processes_of in (None, name), ranks)
            for name, watched in self._nodes.items()
        )
        return Snapshot(time=iso_time(self.wall), nodes=nodes)

    def view_of(self, name: str) -> NodeView:
        return self._view(self._nodes[name], self._waiting_devices(), all_processes=True, ranks=True)

    def _waiting_devices(self) -> frozenset[str]:
        return frozenset(d for listed in self.findings.values() for f in listed for d in f.waiting_devices)

    def _view(self, watched: _Watched, waiting: frozenset[str], all_processes: bool, ranks: bool) -> NodeView:
        node = watched.state
        stale = node.is_stale(self.now)
        findings = tuple(self.findings.get(node.name, ()))
        states = device_states(watched.diagnosis, findings, waiting)
        host = HostView() if stale else views.host_view(node)
        listed = not stale and (all_processes or ranks)
        return NodeView(
            name=node.name,
            stale=stale,
            simulated=node.devices.simulated,
            verdict=verdict(watched.diagnosis, findings, states, host, self.now),
            job=views.job_view(node),
            host=host,
            gpus=tuple(
                views.gpu_view(node, device, device.reading, states[device.id], stale)
                for device in node.devices.gpus
                if isinstance(device.reading, Gpu)
            ),
            tiles=tuple(
                views.tile_view(node, device, device.reading, states[device.id], stale)
                for device in node.devices.tiles
                if isinstance(device.reading, Tile)
            ),
            processes=process_views(node, ranks_only=not all_processes) if listed else (),
            findings=findings,
            collectors=tuple(node.collectors.values()),
        )

    def trends(self, name: str) -> Trends:
        watched = self._nodes.get(name) or _Watched(name)
        devices = watched.state.devices.by_id
        return Trends(
            tuple(watched.timeline.points),
            watched.timeline.count,
            watched.state.interval,
            {key: tuple(device.history) for key, device in devices.items()},
            {key: tuple(device.power_history) for key, device in devices.items()},
            watched.state.topology,
            tuple(watched.timeline.steps),
        )
