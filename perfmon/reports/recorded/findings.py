"""The dashboard's findings, gathered over a whole run, and where the GPUs' time went."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode, LossKey
from perfmon.model.snapshot import Finding
from perfmon.monitor import Monitor
from perfmon.reports.recorded.bystanders import is_bystander
from perfmon.reports.recorded.devices import GpuTotals
from perfmon.reports.recorded.meters import Mean
from perfmon.samples.run import TASK_MARK

WORKING = "working"
UNEXPLAINED = "idle, no cause found"


@dataclass
class RunFinding:
    """One cause on one node, however often it came and went."""

    node: str
    finding: Finding  # as it stood in its longest episode
    seconds: float = 0.0
    devices: dict[str, None] = field(default_factory=dict)
    lost: dict[str, float] = field(default_factory=dict)  # by device, rank or trainer
    # The share of that in which a device read busy: it was throttled, or spun while it waited.
    read_busy: dict[str, float] = field(default_factory=dict)
    bystander: bool = False  # it is about processes that are no part of the job that holds the devices
    stands: bool = False  # at the end of the run

    @property
    def host(self) -> str:
        return self.node.partition(TASK_MARK)[0]

    @property
    def lost_seconds(self) -> float:
        return sum(self.lost.values())

    def as_finding(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self.finding)
        return data | {
            "node": self.node,
            "devices": list(self.devices),
            "duration_seconds": round(self.seconds, 1),
            "lost_seconds": round(self.lost_seconds, 1) if self.lost else None,
            "bystander": self.bystander,
        }


class _Key(NamedTuple):
    node: str
    cause: str
    bystander: bool


class FindingLog:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._found: dict[_Key, RunFinding] = {}
        self._standing: set[_Key] = set()
        self._spinning: defaultdict[str, Mean] = defaultdict(Mean)  # the share of its waiting, by device

    def note(self, interval: float) -> None:
        """Call whenever the monitor has judged."""
        waiting: dict[str, float] = {}  # percent of the time, by device
        self._standing = set()
        for state in self._monitor.nodes:
            for finding in self._monitor.findings.get(state.name, ()):
                self._keep(_Key(state.name, finding.cause, is_bystander(state, finding)), finding)
                waiting.update(dict.fromkeys(finding.waiting_devices, finding.lost_percent or 0))
        for standing in self._standing:
            self._found[standing].seconds += interval
        for state in self._monitor.nodes if waiting else ():
            for key, device in state.devices.by_id.items():
                if (waited := waiting.get(key)) and device.percent is not None:
                    self._spinning[key].add(1 - (100 - device.percent) / waited, waited)

    def _keep(self, key: _Key, finding: Finding) -> None:
        if key.bystander:
            self._disown(key, finding)
        kept = self._found.get(key)
        if kept is None:
            kept = self._found[key] = RunFinding(key.node, finding, bystander=key.bystander)
        if (finding.duration_seconds or 0) >= (kept.finding.duration_seconds or 0):
            kept.finding = finding
        kept.devices.update(dict.fromkeys(finding.devices))
        self._standing.add(key)

    def _disown(self, key: _Key, finding: Finding) -> None:
        """A process is known for a bystander only once another job holds the devices."""
        own_key = key._replace(bystander=False)
        kept = self._found.get(own_key)
        if kept and not kept.devices and kept.finding.pids == finding.pids and own_key not in self._standing:
            kept.bystander = True
            self._found.setdefault(key, self._found.pop(own_key))

    def findings(self, first_read: Mapping[str, float]) -> list[RunFinding]:
        """The costliest first, and bystanders last. `first_read` has the time of each GPU's first reading."""
        ledger = self._monitor.ledger
        lost = self._since_first_read(ledger.lost_totals(), attrgetter("lost"), first_read)
        lost_busy = self._since_first_read(ledger.lost_busy_totals(), attrgetter("lost_busy"), first_read)
        # A stall whose cause came to light later is listed under that cause alone.
        listed = {*lost, *((episode.node, episode.cause) for episode in self._monitor.episodes)}
        found = []
        by_cause: defaultdict[str, float] = defaultdict(float)
        for key, kept in self._found.items():
            if key.cause == Cause.HOST_STALL and (key.node, key.cause) not in listed:
                continue
            kept.stands = key in self._standing
            kept.seconds = max(kept.seconds, kept.finding.duration_seconds or 0)
            self._charge(kept, lost.get((key.node, key.cause), {}), lost_busy.get((key.node, key.cause), {}))
            found.append(kept)
            if not kept.bystander:
                by_cause[key.cause] += kept.lost_seconds
        return sorted(
            found, key=lambda kept: (kept.bystander, -by_cause[kept.finding.cause], -kept.lost_seconds)
        )

    def _charge(self, kept: RunFinding, lost: dict[str, float], lost_busy: dict[str, float]) -> None:
        finding = kept.finding
        if kept.bystander:  # its waiting costs the run nothing
            return
        steady = (finding.lost_percent or 0) / 100 * kept.seconds
        kept.lost = lost or dict.fromkeys(kept.devices if steady else (), steady)
        if _Key(kept.node, finding.cause, bystander=True) in self._found and kept.devices:
            kept.lost = {key: seconds for key, seconds in kept.lost.items() if key in kept.devices}
        kept.read_busy = {key: min(1.0, busy / lost[key]) for key, busy in lost_busy.items() if lost.get(key)}
        if finding.cause == Cause.STRAGGLER and not lost_busy:
            kept.read_busy = {key: max(0.0, part.value or 0) for key, part in self._spinning.items()}

    def _since_first_read(
        self,
        totals: Mapping[LossKey, float],
        losses_of: Callable[[Episode], Mapping[str, float]],
        first_read: Mapping[str, float],
    ) -> dict[tuple[str, str], dict[str, float]]:
        """By node and cause, less what the driver's history tells of the time before the recording."""
        lost: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for (node, cause, device), seconds in totals.items():
            lost[node, cause][device] = seconds
        for episode in self._monitor.episodes:
            for device, seconds in losses_of(episode).items():
                if (early := min(first_read.get(device, 0), episode.end) - episode.start) > 0:
                    part = early / (episode.end - episode.start)
                    lost[episode.node, episode.cause][device] -= part * seconds
        return lost


def gpu_time(gpus: Mapping[tuple[str, str], GpuTotals], findings: list[RunFinding]) -> dict[str, float]:
    """Device-seconds working, lost to each cause and otherwise idle. They add up to the time measured."""
    by_id = {device: (host, device) for host, device in gpus}  # a straggler holds up other nodes too
    losses: defaultdict[tuple[str, str], list[tuple[str, float, float]]] = defaultdict(list)
    for found in findings:
        host = found.host
        for device, seconds in found.lost.items():
            if key := (host, device) if (host, device) in gpus else by_id.get(device):
                losses[key].append((found.finding.cause, seconds, found.read_busy.get(device, 0.0)))
    parts: defaultdict[str, float] = defaultdict(float)
    working = unexplained = 0.0
    for key, gpu in gpus.items():
        busy = gpu.busy.integral / 100
        idle = gpu.busy.seconds - busy
        # A stall may be claimed before it has a name and again after, so the unnamed one gets what is left.
        for cause, seconds, read_busy in sorted(losses[key], key=lambda loss: loss[0] == Cause.HOST_STALL):
            from_busy, from_idle = min(busy, seconds * read_busy), min(idle, seconds * (1 - read_busy))
            busy, idle = busy - from_busy, idle - from_idle
            parts[cause] += from_busy + from_idle
        working, unexplained = working + busy, unexplained + idle
    if not working + unexplained + sum(parts.values()):
        return {}
    return {
        WORKING: working,
        **dict(sorted(parts.items(), key=lambda part: -part[1])),
        UNEXPLAINED: unexplained,
    }
