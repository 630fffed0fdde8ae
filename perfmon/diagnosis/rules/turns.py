"""Ranks that take turns at being late. Each device alone looks fairly busy, and all of them wait."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from statistics import fmean, median_low
from typing import NamedTuple

from perfmon.causes import Cause
from perfmon.diagnosis.claims import UNNAMED, Claim, Subject, Topic
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.rules.stragglers import own_claims, stalls_by_holder, without
from perfmon.diagnosis.runs import Rank, are_one_run, find_launches, name_ranks_devices
from perfmon.diagnosis.stall import MILD_LOSS_SHARE, STEADY_SHARE
from perfmon.model.activity import FINE_SECONDS, STEADY_PERCENT
from perfmon.model.devices import Device
from perfmon.model.power import SPIN_BUSY_PERCENT
from perfmon.model.snapshot import Finding
from perfmon.units import share

LATE_SHARE = 1 - STEADY_PERCENT / 100  # of a sample, idle beyond the others
COMMON_FACTOR = 0.5  # ranks that idle together this much, over what they idle apart, have a common cause
ONE_RANK_SHARE = 0.75  # a rank that is the late one more often than this is an ordinary straggler
# Memory traffic is a glimpse of one sample each interval, so it takes longer to tell anything.
HOST_WINDOW, HOST_LEAST_SECONDS = 12.0, 5.0
DEVICE_WINDOW, DEVICE_LEAST_SECONDS = 30.0, 14.0
LEAST_TOP_MEMORY_PERCENT = 10
WAITING_MEMORY_SHARE = 0.5  # of the busiest rank's, at the same moment
CLEAR_SHARE = 0.25  # of the glimpses must show a rank that is surely waiting
_NO_EXPLANATION = (UNNAMED, Cause.PERIODIC_PAUSE)  # a rank's turn looks like these


class _Slice(NamedTuple):
    """A short time, in which every rank lost the same."""

    start: float
    end: float
    together: float  # the share in which all were idle
    waited: float  # the further share in which some waited for others
    late: tuple[str, ...]  # the devices that they waited for

    @property
    def seconds(self) -> float:
        return self.end - self.start


class _Turns(NamedTuple):
    slices: Sequence[_Slice]
    lost: float
    on_device: bool  # the late rank has more to do on its device, and is not kept by its host


class _RunHistory:
    def __init__(self) -> None:
        self.host: deque[_Slice] = deque()
        self.device: deque[_Slice] = deque()

    def add(self, ranks: Sequence[Rank]) -> None:
        end = min(rank.device.activity.end for rank in ranks)
        began = max(max(rank.watch.began or end, rank.device.activity.start) for rank in ranks)
        start = max(self.host[-1].end if self.host else 0.0, began, end - HOST_WINDOW)
        if end <= start:
            return
        self.host += _host_slices(ranks, start, end)
        self.device.append(_device_slice(ranks, max(start, end - ranks[0].node.interval), end))
        for slices, window in ((self.host, HOST_WINDOW), (self.device, DEVICE_WINDOW)):
            while slices[0].end < end - window:
                slices.popleft()

    @property
    def is_even(self) -> bool:
        return not any(each.late for each in (*self.host, *self.device))

    def turns(self) -> _Turns | None:
        host, device = list(self.host), list(self.device)
        if _are_turns(host, HOST_LEAST_SECONDS):
            return _Turns(host, _mean_loss(host), on_device=False)
        is_clear = sum(bool(each.late) for each in device) >= CLEAR_SHARE * len(device)
        if is_clear and _are_turns(device, DEVICE_LEAST_SECONDS):
            return _Turns(device, _mean_loss(device), on_device=True)
        return None


def _sample_seconds(device: Device) -> float | None:
    samples, seconds = device.reading.recent_sm_percent, device.reading.recent_seconds
    return seconds / len(samples) if samples and seconds else None


def _host_slices(ranks: Sequence[Rank], start: float, end: float) -> list[_Slice]:
    """One for each of the driver's samples."""
    step = _sample_seconds(ranks[0].device)
    if not step or step >= FINE_SECONDS:  # coarse readings of different devices are not of the same moment
        return [_Slice(start, end, 0.0, 0.0, ())]
    count = max(1, round((end - start) / step))
    step = (end - start) / count
    uneven: list[Device] = []
    steady_idle: list[float] = []  # these are never late, and may be all but one of thousands
    for rank in ranks:
        if rank.device.activity.is_steady(start, end):
            steady_idle.append(rank.device.activity.idle_share(start, end) or 0.0)
        else:
            uneven.append(rank.device)
    steady_idle.sort()  # so that each slice's median is quick
    slices = []
    for number in range(count):
        first, last = start + number * step, start + (number + 1) * step
        idle = {device.id: device.activity.idle_share(first, last) or 0.0 for device in uneven}
        together = median_low([*steady_idle, *idle.values()])
        late = {device: own - together for device, own in idle.items() if own - together >= LATE_SHARE}
        slices.append(_Slice(first, last, together, min(1 - together, sum(late.values())), tuple(late)))
    return slices


def _device_slice(ranks: Sequence[Rank], start: float, end: float) -> _Slice:
    """While all read busy, one that has little memory traffic beside one that has much is waiting for it."""
    traffic = {rank.device.id: rank.device.reading.memory_busy_percent for rank in ranks}
    known = {device: percent for device, percent in traffic.items() if percent is not None}
    all_busy = all((rank.device.percent or 0) >= SPIN_BUSY_PERCENT for rank in ranks)
    top = max(known.values(), default=0.0)
    if not all_busy or len(known) < len(traffic) or top < LEAST_TOP_MEMORY_PERCENT:
        return _Slice(start, end, 0.0, 0.0, ())
    is_clear = median_low(known.values()) <= WAITING_MEMORY_SHARE * top
    late = (max(known, key=known.__getitem__),) if is_clear else ()
    return _Slice(start, end, 0.0, 1 - fmean(known.values()) / top, late)


def _are_turns(slices: Sequence[_Slice], least_seconds: float) -> bool:
    seconds = sum(each.seconds for each in slices)
    waited = sum(each.waited * each.seconds for each in slices)
    together = sum(each.together * each.seconds for each in slices)
    if seconds < least_seconds or waited < MILD_LOSS_SHARE * seconds or together > COMMON_FACTOR * waited:
        return False
    times_late = Counter(device for each in slices for device in each.late)
    return bool(times_late) and max(times_late.values()) <= ONE_RANK_SHARE * times_late.total()


def _mean_loss(slices: Sequence[_Slice]) -> float:
    lost = sum((each.together + each.waited) * each.seconds for each in slices)
    return lost / sum(each.seconds for each in slices)


class TurnTaking:
    def __init__(self) -> None:
        self._histories: dict[Hashable, _RunHistory] = {}

    def apply(self, nodes: Sequence[NodeDiagnosis], claims: list[Claim]) -> list[Claim]:
        """Return `claims` with these stragglers in place of any that blame one rank alone."""
        if not self._histories and (_are_steady(nodes) or not _has_ranks(nodes)):
            return claims
        histories = {}
        for launch, held in find_launches(nodes).items():
            ranks = [rank for rank in held if rank.watch.warm]
            if not are_one_run(ranks):
                continue
            history = self._histories.get(launch) or _RunHistory()
            history.add(ranks)
            if not history.is_even:
                histories[launch] = history
            if turns := history.turns():
                claims = _with_turns(launch, ranks, turns, claims)
        self._histories = histories
        return claims


def _has_ranks(nodes: Sequence[NodeDiagnosis]) -> bool:
    processes = (
        trainer.family.trainer for each in nodes for trainer in each.node.processes.trainers.values()
    )
    return any(process.distributed or process.rank is not None for process in processes)


def _are_steady(nodes: Sequence[NodeDiagnosis]) -> bool:
    """The quick way out on a healthy job."""
    readings = [watch.device.reading for each in nodes for watch in each.watches.values() if watch.warm]
    if len(readings) < 2:
        return True
    if any(min(reading.recent_sm_percent, default=100) <= STEADY_PERCENT for reading in readings):
        return False
    traffic = [reading.memory_busy_percent or 0 for reading in readings]
    return max(traffic) < LEAST_TOP_MEMORY_PERCENT or min(traffic) > WAITING_MEMORY_SHARE * max(traffic)


def _with_turns(launch: Hashable, ranks: list[Rank], turns: _Turns, claims: list[Claim]) -> list[Claim]:
    subject = Subject(Topic.STRAGGLER, launch)
    own = own_claims(ranks, stalls_by_holder(claims))
    claims = [claim for claim in without(claims, list(own.values())) if claim.subject != subject]

    def busy_loss(start: float, end: float) -> dict[str, float]:
        overlaps = ((each, min(each.end, end) - max(each.start, start)) for each in turns.slices)
        lost = sum((each.together + each.waited) * seconds for each, seconds in overlaps if seconds > 0)
        if turns.on_device:
            return {rank.device.id: lost for rank in ranks}
        return {r.device.id: max(0.0, lost - r.device.activity.idle_seconds(start, end)) for r in ranks}

    def loss(start: float, end: float) -> dict[str, float]:
        lost = busy_loss(start, end)
        if not turns.on_device:
            for rank in ranks:
                lost[rank.device.id] += rank.device.activity.idle_seconds(start, end)
        return lost

    explained = [claim.finding for claim in own.values() if claim.finding.cause not in _NO_EXPLANATION]
    cause = explained[0] if explained else None
    claim = Claim(
        node=ranks[0].node.name,
        subject=subject,
        finding=_finding(ranks, turns, cause),
        label=name_ranks_devices(ranks, with_node=False),
        since=turns.slices[0].start,
        until=turns.slices[-1].end,
        loss=loss,
        busy_loss=busy_loss,
    )
    return [*claims, claim]


def _finding(ranks: list[Rank], turns: _Turns, cause: Finding | None) -> Finding:
    late_devices = {device for each in turns.slices for device in each.late}
    late = [rank for rank in ranks if rank.device.id in late_devices]
    busy = share(fmean(rank.busy for rank in ranks))
    evidence = [f"the devices read {busy} busy, and work {share(1 - turns.lost)}"]
    if turns.on_device:
        evidence.append("one at a time has memory traffic, while the others spin")
        advice = "Even out the work in each step: group batches by length, or pack them to equal tokens"
    else:
        evidence.append("one at a time is idle, while the others spin")
        advice = "Even out what batches cost the host (group by size, prefetch more)"
    if cause:
        evidence.append(f"in each, {cause.summary.partition(': ')[2]}")
        advice = f"{advice}. {cause.advice}"
    label = name_ranks_devices(late, with_node=False)
    return Finding(
        cause=Cause.STRAGGLER,
        devices=tuple(rank.device.id for rank in late),
        pids=tuple(dict.fromkeys(rank.trainer.pid for rank in late if rank.trainer)),
        summary=f"{label} take turns at being late: every rank loses {share(turns.lost)} of its time",
        evidence=tuple(evidence),
        advice=advice,
        lost_percent=round(100 * turns.lost, 1),
        waiting_devices=tuple(rank.device.id for rank in ranks),
        mild=turns.lost < STEADY_SHARE,
    )
