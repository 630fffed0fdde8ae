"""The dashboard's findings, gathered over a whole run, and where the GPUs' time went."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from perfmon.model.snapshot import Finding
from perfmon.monitor import Monitor
from perfmon.reports.recorded.devices import GpuTotals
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
        }


class FindingLog:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._found: dict[tuple[str, str], RunFinding] = {}

    def note(self, interval: float) -> None:
        """Call whenever the monitor has judged."""
        for node, findings in self._monitor.findings.items():
            for finding in findings:
                key = (node, finding.cause)
                kept = self._found.get(key) or self._found.setdefault(key, RunFinding(node, finding))
                if (finding.duration_seconds or 0) >= (kept.finding.duration_seconds or 0):
                    kept.finding = finding
                kept.devices.update(dict.fromkeys(finding.devices))
            for cause in {finding.cause for finding in findings}:
                self._found[node, cause].seconds += interval

    def findings(self) -> list[RunFinding]:
        """The costliest first."""
        lost: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        for (node, cause, device), seconds in self._monitor.ledger.lost_totals().items():
            lost[node, cause][device] = seconds
        # A stall whose cause came to light later is listed under that cause alone.
        standing = {*lost, *((episode.node, episode.cause) for episode in self._monitor.episodes)}
        found = [kept for key, kept in self._found.items() if key in standing or key[1] != "host-stall"]
        for kept in found:
            finding = kept.finding
            kept.seconds = max(kept.seconds, finding.duration_seconds or 0)
            steady = (finding.lost_percent or 0) / 100 * kept.seconds
            kept.lost = lost.get((kept.node, finding.cause)) or dict.fromkeys(
                kept.devices if steady else (), steady
            )
        by_cause: defaultdict[str, float] = defaultdict(float)
        for kept in found:
            by_cause[kept.finding.cause] += kept.lost_seconds
        return sorted(found, key=lambda kept: (-by_cause[kept.finding.cause], -kept.lost_seconds))


def gpu_time(gpus: Mapping[tuple[str, str], GpuTotals], findings: list[RunFinding]) -> dict[str, float]:
    """Device-seconds working, lost to each cause and otherwise idle. They add up to the time measured."""
    by_id = {device: (host, device) for host, device in gpus}  # a straggler holds up other nodes too
    losses: defaultdict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    for found in findings:
        host = found.node.partition(TASK_MARK)[0]
        for device, seconds in found.lost.items():
            if key := (host, device) if (host, device) in gpus else by_id.get(device):
                losses[key].append((found.finding.cause, seconds))
    parts: defaultdict[str, float] = defaultdict(float)
    working = unexplained = 0.0
    for key, gpu in gpus.items():
        busy = gpu.busy.integral / 100
        idle = gpu.busy.seconds - busy
        for cause, seconds in sorted(losses[key], key=lambda loss: loss[0] == "straggler"):
            # A throttled GPU reads busy, and so does one that spins while it waits for a straggler.
            from_idle = 0.0 if cause == "throttled" else min(idle, seconds)
            from_busy = min(busy, seconds - from_idle) if cause in ("throttled", "straggler") else 0.0
            idle, busy = idle - from_idle, busy - from_busy
            parts[cause] += from_idle + from_busy
        working, unexplained = working + busy, unexplained + idle
    if not working + unexplained + sum(parts.values()):
        return {}
    return {
        WORKING: working,
        **dict(sorted(parts.items(), key=lambda part: -part[1])),
        UNEXPLAINED: unexplained,
    }
