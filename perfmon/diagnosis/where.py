"""Adds the line of code to findings that the rules have made. No finding depends on it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode
from perfmon.diagnosis.loop_waits import holding_up
from perfmon.diagnosis.sharpen import sharpen
from perfmon.model.code import Doing, Stack
from perfmon.model.devices import Device
from perfmon.model.node import NodeState
from perfmon.model.profile import Times, describe, place_of, places, share_doing
from perfmon.model.rank_stacks import Stand, merge, summarise
from perfmon.model.snapshot import Finding, Place
from perfmon.model.stacks import Burst, Part, Seen, is_idle_worker

LEAST_SECONDS = 0.4  # ten samples
ENOUGH_SECONDS = 2.0
BREAK_SECONDS = 1.5  # bursts that are closer are one stretch of sampling
STRETCH_SECONDS = 30.0  # the profile view samples for as long as it is open
FADE = 0.7  # of older samples, with each stretch, so that the line follows a job that changes
MOST_STACKS = 200  # kept for each part
DIP_EDGE_SECONDS = 0.1  # how far the time of a sample may be out
MOSTLY = 0.5
STILL_PERCENT = 95

_WORKERS_FAULT = (Cause.TOO_FEW_WORKERS, Cause.SLOW_STORAGE, Cause.WORKERS_BLOCKED)
_LOOPS_FAULT = (Cause.NO_WORKERS, Cause.MAIN_PROCESS, Cause.CHECKPOINT, Cause.WORKER_RESTART)
_BUSY_WORKERS = {Cause.TOO_FEW_WORKERS, Cause.TOO_FEW_CORES}  # a neighbour turns the one into the other
_MAY_BE_HANG = (Cause.STRAGGLER, Cause.HOST_STALL)
_NOT_IN_CODE = (
    Cause.DEVICE_FAULT,
    Cause.THROTTLED,
    Cause.UNUSED_DEVICE,
    Cause.MEMORY_GROWTH,
    Cause.LITTLE_DEVICE_WORK,
)

Parts = dict[Part, dict[Stack, float]]


class _Where(NamedTuple):
    places: tuple[Place, ...] = ()
    summary: str | None = None
    blamed: Times = {}
    loop: Times = {}


class _Tally:
    """The samples that were taken during one episode."""

    def __init__(self) -> None:
        self.always: Parts = defaultdict(dict)
        self.in_dips: Parts = defaultdict(dict)  # each weighed by how idle the device then was
        self.in_dip_ends: Parts = defaultdict(dict)  # of dips that began before the sampling did
        self.sampled_from = self.sampled_until = 0.0  # with no break
        self.problem: str | None = None
        self.read_until = 0.0
        self.where = _Where()
        self.made_from: object = None

    def add(self, burst: Burst, episode: Episode, devices: Sequence[Device]) -> None:
        self.read_until = burst.end
        pids = [pid for pid in episode.finding.pids if pid in burst.trainers]
        if not pids or burst.end <= episode.start:
            return
        self.problem = burst.trainers[pids[0]].problem
        samples = [seen for pid in pids for seen in burst.samples(pid) if seen.time >= episode.start]
        if (
            burst.start - self.sampled_until > BREAK_SECONDS
            or burst.end - self.sampled_from > STRETCH_SECONDS
        ):
            self.sampled_from = burst.start
            self._fade()
        self.sampled_until = burst.end
        for seen in samples:
            _add(self.always, seen, 1.0)
            is_late = _dip_began(seen.time, devices) < self.sampled_from
            _add(self.in_dip_ends if is_late else self.in_dips, seen, _idle_around(seen.time, devices))

    def _fade(self) -> None:
        for parts in (self.always, self.in_dips, self.in_dip_ends):
            for part, times in parts.items():
                parts[part] = {s: FADE * seconds for s, seconds in Counter(times).most_common(MOST_STACKS)}

    def of_dips(self) -> Parts:
        """The end of a pause is not like the whole, so it is used only until more has been seen."""
        from_start, ends = (sum(parts[Part.LOOP].values()) for parts in (self.in_dips, self.in_dip_ends))
        return self.in_dips if from_start >= min(ends, ENOUGH_SECONDS) else self.in_dip_ends


def _add(parts: Parts, seen: Seen, weight: float) -> None:
    if weight:
        times = parts[seen.part]
        times[seen.stack] = times.get(seen.stack, 0.0) + weight * seen.seconds


def _dip_began(time: float, devices: Sequence[Device]) -> float:
    dips = (dip for device in devices for dip in device.activity.dips)
    return min((dip.start for dip in dips if dip.start <= time <= dip.end + DIP_EDGE_SECONDS), default=time)


def _idle_around(time: float, devices: Sequence[Device]) -> float:
    """Nothing for a moment that is mostly outside a dip. With no device to go by, every moment counts."""
    shares = [d.activity.idle_share(time - DIP_EDGE_SECONDS, time + DIP_EDGE_SECONDS) for d in devices]
    idle = max((share for share in shares if share is not None), default=1.0)
    return idle if idle > MOSTLY else 0.0


class Locator:
    def __init__(self) -> None:
        self._tallies: dict[Episode, _Tally] = {}

    def locate(
        self, findings: dict[str, list[Finding]], standing: Sequence[Episode], nodes: Mapping[str, NodeState]
    ) -> None:
        """Replace the findings of the standing episodes, in both places, by ones that say where."""
        self._tallies = {
            episode: self._tallies.get(episode) or self._take_over(episode) for episode in standing
        }
        for episode, tally in self._tallies.items():
            before = episode.finding
            if before.cause in _NOT_IN_CODE or episode.node not in nodes:
                continue
            where = _update(tally, episode, nodes)
            if not where.summary:
                continue
            located = replace(before, where=where.places, where_summary=where.summary)
            episode.finding = sharpen(located, where.loop)
            episode.stacks = where.blamed
            listed = findings.get(episode.node, [])
            listed[:] = [episode.finding if finding is before else finding for finding in listed]

    def _take_over(self, episode: Episode) -> _Tally:
        """A new cause of the same work keeps its samples, as the next burst may be a minute away."""
        for earlier, tally in self._tallies.items():
            is_same_job = earlier.node == episode.node and earlier.finding.pids == episode.finding.pids
            if is_same_job and not earlier.open and {earlier.cause, episode.cause} == _BUSY_WORKERS:
                return tally
        return _Tally()


def _update(tally: _Tally, episode: Episode, nodes: Mapping[str, NodeState]) -> _Where:
    node, finding = nodes[episode.node], episode.finding
    for burst in node.stacks.bursts:
        if burst.end > tally.read_until:
            devices = [node.devices.by_id[name] for name in finding.devices if name in node.devices.by_id]
            tally.add(burst, episode, devices)
    dumps = [other.stacks.dumped_at for other in nodes.values()] if _stands_still(finding) else []
    made_from = (finding.cause, finding.pids, tally.read_until, dumps)
    if made_from != tally.made_from:
        tally.made_from = made_from
        hung = _where_it_hangs(episode, nodes) if dumps else None
        tally.where = hung or _where_time_goes(tally, finding)
    return tally.where


def _stands_still(finding: Finding) -> bool:
    """Until a hang has lasted long enough to be named, it reads as one of the others."""
    if finding.cause in _MAY_BE_HANG:
        return (finding.lost_percent or 0) >= STILL_PERCENT
    return finding.cause == Cause.HANG


def _where_time_goes(tally: _Tally, finding: Finding) -> _Where:
    parts = tally.of_dips() if finding.cause.periodic else tally.always
    loop = holding_up(parts[Part.LOOP], finding)
    workers = {stack: seconds for stack, seconds in parts[Part.WORKERS].items() if not is_idle_worker(stack)}
    blamed: Times = loop
    if finding.cause == Cause.LOADER_THREADS:
        blamed = parts[Part.THREADS] or loop
    elif finding.cause in _WORKERS_FAULT and parts[Part.WORKERS]:
        blamed = workers
    elif finding.cause not in _LOOPS_FAULT:  # follow the loop to whatever it waits for
        if workers and share_doing(loop, Doing.LOADER_WAIT) > MOSTLY:
            blamed = workers
        elif parts[Part.THREADS] and share_doing(loop, Doing.THREAD_WAIT) > MOSTLY:
            blamed = parts[Part.THREADS]
    # A loop's wait for its device is not listed, but is part of its time, as in the profile.
    whole = parts[Part.LOOP] if blamed is loop and not finding.cause.periodic else blamed
    found = places(blamed, sum(whole.values())) if sum(blamed.values()) >= LEAST_SECONDS else ()
    if found:
        return _Where(found, describe(found[0]), whole, loop)
    return _Where(summary=tally.problem and f"no stacks: {tally.problem}")


def _where_it_hangs(episode: Episode, nodes: Mapping[str, NodeState]) -> _Where | None:
    finding = episode.finding
    devices = {*finding.devices, *finding.waiting_devices}
    stands: dict[str, list[Stand]] = {}
    for name, node in nodes.items():
        if (node.stacks.dumped_at or 0.0) < episode.start:
            continue
        pids = {pid for key, device in node.devices.by_id.items() if key in devices for pid in device.users}
        pids.update(finding.pids if name == episode.node else ())
        stands[name] = [stand for pid, stand in node.stacks.stands(node.now).items() if pid in pids]
    groups = merge(stands)
    if not groups:
        return None
    if groups[0].stand.problem:
        return _Where(summary=f"no stacks: {groups[0].stand.problem}")
    count = sum(len(group.members) for group in groups)
    blamed = {group.stand.worker_stack or group.stand.stack: float(len(group.members)) for group in groups}
    blamed.pop((), None)
    found = [place_of(group.stand.line, len(group.members) / count) for group in groups if group.stand.line]
    return _Where(tuple(found), summarise(groups), blamed)
