"""The dashboard's findings, gathered over a whole run, and where the GPUs' time went."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode, LossKey
from perfmon.model.snapshot import Finding
from perfmon.monitor import Monitor
from perfmon.reports.figures import ratio
from perfmon.reports.recorded.devices import GpuTotals
from perfmon.samples.run import TASK_MARK

WORKING = "working"
UNEXPLAINED = "idle, no cause found"
PROCESS_KEYS = ("pid ", "rank ")  # how a loss is named where it is no device's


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
    on_devices: bool


class FindingLog:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._found: dict[_Key, RunFinding] = {}
        self._standing: set[_Key] = set()

    def note(self, interval: float) -> None:
        """Call whenever the monitor has judged."""
        self._standing = set()
        for node, findings in self._monitor.findings.items():
            for finding in findings:
                self._keep(_Key(node, finding.cause, bool(finding.devices)), finding)
        for standing in self._standing:
            self._found[standing].seconds += interval

    def _keep(self, key: _Key, finding: Finding) -> None:
        kept = self._found.get(key)
        if kept is None:
            kept = self._found[key] = RunFinding(key.node, finding)
        if (finding.duration_seconds or 0) >= (kept.finding.duration_seconds or 0):
            kept.finding = finding
        kept.devices.update(dict.fromkeys(finding.devices))
        self._standing.add(key)

    def findings(
        self,
        first_read: Mapping[tuple[str, str], float],
        holders: Mapping[str, Set[int]] | None = None,
        since: float = 0.0,
    ) -> list[RunFinding]:
        """The costliest first, and bystanders last.

        `first_read` has the time of each GPU's first reading, by node and id. `holders` has, for each
        node on which other work may be watched too, the processes that ever held its devices. Nothing
        before `since` is counted.
        """
        ledger = self._monitor.ledger
        lost = self._since_first_read(ledger.lost_totals(), attrgetter("lost"), first_read, since)
        lost_busy = self._since_first_read(
            ledger.lost_busy_totals(), attrgetter("lost_busy"), first_read, since
        )
        # A stall whose cause came to light later is listed under that cause alone.
        listed = {*lost, *((episode.node, episode.cause) for episode in self._monitor.episodes)}
        found = []
        by_cause: defaultdict[str, float] = defaultdict(float)
        for key, kept in self._found.items():
            if key.cause == Cause.HOST_STALL and (key.node, key.cause) not in listed:
                continue
            kept.bystander = _is_bystander(kept.finding, (holders or {}).get(key.node, frozenset()))
            kept.stands = key in self._standing
            kept.seconds = min(
                max(kept.seconds, kept.finding.duration_seconds or 0), self._monitor.now - since
            )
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
        if _Key(kept.node, finding.cause, not kept.devices) in self._found:  # the two share one account
            own = [key for key in kept.lost if key.startswith(PROCESS_KEYS) != bool(kept.devices)]
            kept.lost = {key: kept.lost[key] for key in own}
        kept.read_busy = {key: min(1.0, busy / lost[key]) for key, busy in lost_busy.items() if lost.get(key)}

    def _since_first_read(
        self,
        totals: Mapping[LossKey, float],
        losses_of: Callable[[Episode], Mapping[str, float]],
        first_read: Mapping[tuple[str, str], float],
        since: float,
    ) -> dict[tuple[str, str], dict[str, float]]:
        """By node and cause, less what the driver's history tells of the time before the recording."""
        lost: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for (node, cause, device), seconds in totals.items():
            lost[node, cause][device] = seconds
        # A straggler holds up other nodes' devices too. In logs, every node has the same ids.
        anywhere = {device: time for (_, device), time in first_read.items()}
        for episode in self._monitor.episodes:
            for device, seconds in losses_of(episode).items():
                first = first_read.get((episode.node, device), anywhere.get(device, since))
                if (early := min(first, episode.end) - episode.start) > 0:
                    part = early / (episode.end - episode.start)
                    lost[episode.node, episode.cause][device] -= part * seconds
        return lost


def _is_bystander(finding: Finding, holders: Set[int]) -> bool:
    """The rules pass over a bystander while a job holds the devices, but not before it or after it."""
    if (
        finding.devices or finding.cause == Cause.STRAGGLER
    ):  # ranks are one job, whichever of them hold devices
        return False
    return bool(holders and finding.pids) and holders.isdisjoint(finding.pids)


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
        busy = (gpu.busy.total or 0.0) / 100
        idle = gpu.busy.seconds - busy
        # A log's first row counts in its mean, and the losses only begin after that row.
        stretch = ratio(idle, gpu.busy.seconds - gpu.busy.integral / 100) or 1.0
        # A stall may be claimed before it has a name and again after, so the unnamed one gets what is left.
        for cause, seconds, read_busy in sorted(losses[key], key=lambda loss: loss[0] == Cause.HOST_STALL):
            from_busy = min(busy, seconds * read_busy)
            from_idle = min(idle, seconds * (1 - read_busy) * stretch)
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
