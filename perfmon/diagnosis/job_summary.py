"""One job in a few figures, for a list of jobs. These structs are the JSON of `perfmon jobs`."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from perfmon.diagnosis.claims import severity
from perfmon.diagnosis.verdict import job_verdict
from perfmon.model.node import NodeState
from perfmon.model.process_views import leading_progress
from perfmon.model.snapshot import (
    JSON_VERSION,
    DeviceState,
    Finding,
    GpuView,
    NodeView,
    Snapshot,
    TileView,
    Verdict,
    VerdictState,
    View,
)

BUSY_SECONDS = 10.0  # one reading of a stalled device may be anything from 0 to 100%
# After the jobs that have findings.
_WORST_FIRST = (
    VerdictState.STALL,
    VerdictState.WARNING,
    VerdictState.UNKNOWN,
    VerdictState.IDLE,
    VerdictState.RESTING,
    VerdictState.STARTING,
    VerdictState.HOST,
    VerdictState.HEALTHY,
)


class JobSummary(View, frozen=True, kw_only=True):
    id: str
    name: str | None = None
    time: str | None = None  # of the latest look at it
    simulated: bool = False
    nodes: int | None = None
    devices: int | None = None
    verdict: Verdict
    busy_percent: float | None = None  # the mean of its devices, lately
    steps_per_second: float | None = None  # of its slowest trainer
    lost_percent: float | None = None  # of all its devices' time, lately
    lost_seconds: float | None = None  # summed over devices, as far back as the look reached
    findings: tuple[Finding, ...] = ()


class JobList(View, frozen=True, kw_only=True):
    version: int = JSON_VERSION
    jobs: tuple[JobSummary, ...]


class _Order(NamedTuple):
    state: int
    severity: int
    lost_devices: float
    id: str


def worst_first(job: JobSummary) -> _Order:
    lost_devices = (job.lost_percent or 0) / 100 * (job.devices or 1)
    if job.findings:
        return _Order(-1, severity(job.findings[0]).severity, -lost_devices, job.id)
    return _Order(_WORST_FIRST.index(job.verdict.state), 0, 0.0, job.id)


def summarise(
    job_id: str, snapshot: Snapshot, states: Sequence[NodeState], lost_seconds: float
) -> JobSummary:
    nodes = snapshot.nodes
    verdict, findings = job_verdict(nodes) if len(nodes) > 1 else (nodes[0].verdict, list(nodes[0].findings))
    devices = [device for node in nodes for device in _devices(node)]
    busy = list(_busy_percents(nodes, states))
    rates = [progress.steps_per_second for progress in map(leading_progress, nodes) if progress]
    is_judged = bool(findings) or verdict.state == VerdictState.HEALTHY
    return JobSummary(
        id=job_id,
        name=next((node.job.name for node in nodes if node.job), None),
        time=snapshot.time,
        simulated=any(node.simulated for node in nodes),
        nodes=len(nodes),
        devices=len(devices) or None,
        verdict=verdict,
        busy_percent=round(fmean(busy), 1) if busy else None,
        steps_per_second=min(rates, default=None),
        lost_percent=_lost_percent(nodes, findings) if is_judged else None,
        lost_seconds=round(lost_seconds, 1) if is_judged else None,
        findings=tuple(findings),
    )


def _devices(node: NodeView) -> list[GpuView | TileView]:
    return [device for device in node.devices if device.ours]


def _busy_percents(nodes: Sequence[NodeView], states: Sequence[NodeState]) -> Iterator[float]:
    for node, state in zip(nodes, states, strict=True):
        for view in _devices(node):
            device = state.devices.by_id[view.id]
            idle = device.activity.idle_share(device.time - BUSY_SECONDS, device.time)
            if view.busy_percent is not None and idle is not None:
                yield 100 * (1 - idle)


def _lost_percent(nodes: Sequence[NodeView], findings: Sequence[Finding]) -> float:
    """Each device loses what its worst finding says. A job with no device is judged by its processes."""
    held_up: dict[str, float] = {}
    for finding in findings:
        for device_id in finding.waiting_devices:
            held_up[device_id] = max(held_up.get(device_id, 0.0), finding.lost_percent or 0.0)
    losses = []
    for node in nodes:
        for device in _devices(node):
            own = [finding.lost_percent or 0.0 for finding in node.findings if device.id in finding.devices]
            waits = held_up.get(device.id, 0.0) if device.state == DeviceState.WAITING else 0.0
            losses.append(max([waits, *own]))
    if any(losses):
        return round(fmean(losses), 1)
    return max((finding.lost_percent or 0.0 for finding in findings), default=0.0)
