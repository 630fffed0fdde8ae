"""Ranks that wait for another. They spin while they wait, so the slow one looks the least busy."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from statistics import median_high
from typing import NamedTuple

import msgspec

from perfmon.causes import PERIODIC, Cause
from perfmon.diagnosis.claims import UNNAMED, Claim, Loss, Subject, Topic
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.runs import Rank, are_one_run, find_launches, name_ranks_devices, spans_nodes
from perfmon.diagnosis.trainers import EVIDENCE_SECONDS, LEAST_LOOK_SECONDS
from perfmon.model.snapshot import Finding
from perfmon.text import plural
from perfmon.units import share

BUSY_SHARE = 0.85
ALIKE_BUSY_SHARE = 0.15  # a peer that sleeps while it waits is idle about as much as the slow rank
HIGHEST_IDLE_SHARE = 0.5  # of a part-loaded device's power: stands in for idle power until that is seen
# Shares of the limit: noise; the most that spinning adds; the least that work adds to an idle device.
POWER_NOISE, SPINNING_POWER, WORKING_POWER = 0.02, 0.24, 0.3
LIGHTER_SHARE = 0.7  # of the slow device's power: a peer that draws less does other work
BARELY_BUSY_SHARE = 0.1
MEMORY_NOISE_PERCENT = 2
# One rank is overworked when its power above idle, or its memory traffic, is this many times the others'.
HARDER_FACTOR = 1.6
NEAR_TOP_SHARE = 0.85
LEAST_TOP_EFFORT, LEAST_TOP_MEMORY_PERCENT = 0.25, 15
MORE_WATTS_FACTOR = 1.15  # memory traffic counts only if power, where known, agrees this far
LEAST_READINGS = 4
_WAITS_UNEXPLAINED = (UNNAMED, Cause.WORKERS_BLOCKED)


class _Holdup(NamedTuple):
    slow: list[Rank]  # the worst first
    waiting: list[Rank]
    lost: float  # the share of time


def device_stragglers(nodes: Sequence[NodeDiagnosis], claims: list[Claim]) -> list[Claim]:
    """Return `claims` with stragglers added, and without the stalls that are only their echo."""
    stalls = stalls_by_holder(claims)
    if not stalls and _work_alike(nodes):
        return claims
    if stalls and _all_explained(nodes, stalls):
        return claims
    for launch, held in find_launches(nodes).items():
        ranks = [rank for rank in held if rank.watch.began or rank.holder in stalls]
        if len(ranks) > 1:
            claims = _with_straggler(launch, ranks, own_claims(ranks, stalls), claims)
    return claims


def stalls_by_holder(claims: Sequence[Claim]) -> dict[tuple[str, Hashable], Claim]:
    """A holder's pauses, or else its stall."""
    stalls = {}
    for topic in (Topic.STALL, Topic.PAUSES):
        for claim in claims:
            if claim.subject.topic == topic and claim.finding.devices:
                stalls[claim.node, claim.subject.key] = claim
    return stalls


def own_claims(ranks: Sequence[Rank], stalls: Mapping[tuple[str, Hashable], Claim]) -> dict[Rank, Claim]:
    claims = {rank: stalls[rank.holder] for rank in ranks if rank.holder in stalls}
    return {rank: claim for rank, claim in claims.items() if rank.device.id in claim.finding.devices}


def without(claims: Sequence[Claim], dropped: Sequence[Claim | None]) -> list[Claim]:
    identities = set(map(id, dropped))
    return [claim for claim in claims if id(claim) not in identities]


def _with_straggler(
    launch: Hashable, ranks: list[Rank], own: dict[Rank, Claim], claims: list[Claim]
) -> list[Claim]:
    holdup = _starved(ranks, own) if own else _overworked(ranks)
    if not holdup:
        return claims
    claims = without(claims, [own.get(rank) for rank in holdup.waiting])
    cause = own.get(holdup.slow[0])
    if cause and cause.finding.cause in PERIODIC:
        # One rank saving while the others wait is a checkpoint, and needs no second name.
        return [*without(claims, [cause]), _with_waiters(cause, holdup)]
    return [*claims, _claim(launch, holdup, cause)]


def _work_alike(nodes: Sequence[NodeDiagnosis]) -> bool:
    """The quick way out on a healthy job."""
    readings = [watch.device.reading for each in nodes for watch in each.watches.values() if watch.warm]
    watts = [reading.power_watts for reading in readings if reading.power_watts]
    if len(watts) == len(readings):
        return len(watts) < 2 or max(watts) < MORE_WATTS_FACTOR * min(watts)
    traffic = [reading.memory_busy_percent or 0 for reading in readings]
    return max(traffic) <= MORE_WATTS_FACTOR * min(traffic)


def _all_explained(nodes: Sequence[NodeDiagnosis], stalls: Mapping[tuple[str, Hashable], Claim]) -> bool:
    """The quick way out when every device stalls for a cause of its own, so that none waits for another."""
    for diagnosis in nodes:
        for holder, group in diagnosis.groups.items():
            claim = stalls.get((diagnosis.node.name, holder))
            if not claim or claim.finding.cause in _WAITS_UNEXPLAINED:
                return False
            for watch in group.watches:
                if watch.device.id not in claim.finding.devices:
                    return False
    return True


def _starved(ranks: list[Rank], own: dict[Rank, Claim]) -> _Holdup | None:
    explained = [rank for rank, claim in own.items() if claim.finding.cause not in _WAITS_UNEXPLAINED]
    slow = sorted(explained or own, key=lambda rank: rank.busy)
    worst, one_run = slow[0], are_one_run(ranks)
    waiting = []
    for rank in set(ranks).difference(slow):
        if rank in own:
            if _sleeps_with(rank, own[rank], worst):
                waiting.append(rank)
        elif _spins_for(rank, worst, one_run, own[worst].finding.cause in PERIODIC):
            waiting.append(rank)
    if not waiting or 2 * len(waiting) < len(ranks) - len(slow):
        return None
    chosen = set(waiting)
    in_order = [rank for rank in ranks if rank in chosen]
    return _Holdup(slow, in_order, (own[worst].finding.lost_percent or 0.0) / 100)


def _sleeps_with(rank: Rank, claim: Claim, worst: Rank) -> bool:
    loader = rank.trainer.loader(rank.node.now - EVIDENCE_SECONDS) if rank.trainer else None
    if claim.finding.cause != UNNAMED or not loader or loader.seconds < LEAST_LOOK_SECONDS:
        return False
    return abs(rank.busy - worst.busy) < ALIKE_BUSY_SHARE


def _spins_for(rank: Rank, worst: Rank, one_run: bool, is_periodic: bool) -> bool:
    """Doing the same work, it draws what the slow rank draws. Working flat out, it would draw far more."""
    if rank.busy < BUSY_SHARE:
        return False
    if one_run and is_periodic:  # the last few readings may all lie between two pauses
        return True
    if rank.watts and worst.watts:
        is_lighter = rank.watts < LIGHTER_SHARE * worst.watts and not rank.device.spins
        return (one_run or not is_lighter) and rank.watts <= _most_watts_while_waiting(worst, worst.watts)
    if one_run or rank.memory_percent is None or worst.memory_percent is None:
        return one_run
    flat_out = worst.memory_percent / max(worst.busy, BARELY_BUSY_SHARE)
    return rank.memory_percent <= (worst.memory_percent + flat_out) / 2 + MEMORY_NOISE_PERCENT


def _most_watts_while_waiting(worst: Rank, watts: float) -> float:
    """Half way from the slow rank's power to what it would draw if it never waited."""
    power = worst.device.power
    limit = worst.device.reading.power_limit_watts or 2 * power.peak_watts
    if worst.busy > BARELY_BUSY_SHARE:
        idle = power.idle_watts or HIGHEST_IDLE_SHARE * watts
        flat_out = idle + (watts - idle) / worst.busy
    else:
        flat_out = watts + WORKING_POWER * limit
    return min((watts + flat_out) / 2 + POWER_NOISE * limit, watts + SPINNING_POWER * limit)


def _overworked(ranks: list[Rank]) -> _Holdup | None:
    """All read busy, but one works far harder: it has more to do, and the rest wait for it."""
    if any(len(rank.device.readings) < LEAST_READINGS or rank.busy < BUSY_SHARE for rank in ranks):
        return None
    if not are_one_run(ranks):
        return None  # a sweep of unequal experiments looks just the same
    by_power = _far_apart({rank: rank.effort for rank in ranks}, LEAST_TOP_EFFORT)
    if by_power:
        return by_power
    # Idle power that is high or unknown hides the difference, and some devices give no power of their own.
    by_memory = _far_apart({rank: rank.memory_percent for rank in ranks}, LEAST_TOP_MEMORY_PERCENT)
    if not by_memory or not all(rank.watts for rank in ranks):
        return by_memory
    most = by_memory.slow[0].watts or 0.0
    agrees = all(most >= MORE_WATTS_FACTOR * (rank.watts or 0.0) for rank in by_memory.waiting)
    return by_memory if agrees else None


def _far_apart(figures: Mapping[Rank, float | None], least_top: float) -> _Holdup | None:
    known = {rank: figure for rank, figure in figures.items() if figure is not None}
    top = max(known.values(), default=0.0)
    waiting = [rank for rank, figure in known.items() if figure * HARDER_FACTOR <= top]
    if len(known) < len(figures) or top < least_top or 2 * len(waiting) < len(known):
        return None
    slow = [rank for rank, figure in known.items() if figure > NEAR_TOP_SHARE * top]
    return _Holdup(slow, waiting, 1 - median_high(known[rank] for rank in waiting) / top)


def describe_power(rank: Rank) -> str:
    limit = rank.device.reading.power_limit_watts
    if rank.watts and limit:
        return f" at {share(rank.watts / limit)} of full power"
    return f" at {rank.watts:.0f} W" if rank.watts else ""


def _describe_waiting(holdup: _Holdup) -> str:
    first = holdup.waiting[0]
    others = name_ranks_devices(holdup.waiting, spans_nodes([*holdup.slow, *holdup.waiting]))
    if first.busy < BUSY_SHARE:
        return f"{others} idle with it"
    verb = "looks" if len(holdup.waiting) == 1 else "look"
    return f"{others} only {verb} busy: {share(first.busy)}{describe_power(first)}"


def spinning_part(loss: Loss, ranks: Sequence[Rank]) -> Loss:
    """The part of what these ranks lose in which their devices read busy."""

    def busy_loss(start: float, end: float) -> dict[str, float]:
        lost = loss(start, end)
        idle = {rank.device.id: rank.device.activity.idle_seconds(start, end) for rank in ranks}
        return {device: max(0.0, lost[device] - seconds) for device, seconds in idle.items()}

    return busy_loss


def _with_waiters(claim: Claim, holdup: _Holdup) -> Claim:
    waiting = tuple(rank.device.id for rank in holdup.waiting)

    def loss(start: float, end: float) -> dict[str, float]:
        own = claim.loss(start, end)
        return own | dict.fromkeys(waiting, max(own.values(), default=0.0))

    others = name_ranks_devices(holdup.waiting, spans_nodes([*holdup.slow, *holdup.waiting]))
    evidence = (*claim.finding.evidence, f"{others} must wait for it")
    finding = msgspec.structs.replace(claim.finding, waiting_devices=waiting, evidence=evidence)
    return replace(claim, finding=finding, loss=loss, busy_loss=spinning_part(loss, holdup.waiting))


def _claim(launch: Hashable, holdup: _Holdup, own: Claim | None) -> Claim:
    slow, waiting, lost = holdup
    worst = slow[0]
    label = name_ranks_devices(slow, spans_nodes([*slow, *waiting]))
    summary = f"{label} {'holds' if len(slow) == 1 else 'hold'} up {plural(len(waiting), 'other')}"
    evidence = [f"{label} idle {share(lost)}", _describe_waiting(holdup)]
    if not own:
        evidence[0] = f"{label}{describe_power(worst) or ' has far more memory traffic'}"
        advice = "Even out the work among the ranks (batch sizes, sequence lengths, pipeline stages)"
    elif own.finding.cause == UNNAMED:
        advice = "Find what holds up that rank's process: the others are not at fault"
    else:
        summary += f": {own.finding.summary.partition(': ')[2]}"
        evidence += own.finding.evidence
        advice = own.finding.advice
    finding = Finding(
        cause=Cause.STRAGGLER,
        devices=tuple(rank.device.id for rank in slow),
        pids=tuple(dict.fromkeys(rank.trainer.pid for rank in slow if rank.trainer)),
        summary=summary,
        evidence=tuple(evidence),
        advice=advice,
        lost_percent=round(100 * lost, 1),
        waiting_devices=tuple(rank.device.id for rank in waiting),
        mild=bool(own and own.finding.mild),
    )

    def loss(start: float, end: float) -> dict[str, float]:
        seconds = worst.device.activity.idle_seconds(start, end) if own else lost * (end - start)
        return dict.fromkeys(finding.waiting_devices, seconds)

    now = worst.node.now
    return Claim(
        node=worst.node.name,
        subject=Subject(Topic.STRAGGLER, launch),
        finding=finding,
        label=label,
        since=own.since if own else now - LEAST_READINGS * worst.node.interval,
        until=now,
        loss=loss,
        busy_loss=spinning_part(loss, waiting),
    )
