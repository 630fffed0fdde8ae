"""A job that holds its devices and has stopped making progress."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import msgspec

from perfmon.causes import PERIODIC, Cause
from perfmon.diagnosis.claims import Claim, Subject, Topic
from perfmon.diagnosis.node import NodeDiagnosis, Suspicion
from perfmon.diagnosis.rules.hang_reasons import HANG_SECONDS, Reason, find_reason
from perfmon.diagnosis.rules.stragglers import spinning_part
from perfmon.diagnosis.runs import Rank, are_one_run, find_launches, name_ranks_devices, spans_nodes
from perfmon.diagnosis.stall import ALIKE
from perfmon.model.devices import Device
from perfmon.model.snapshot import Finding
from perfmon.units import duration

SUSPECT_SECONDS = 3.0
LEAST_INTERVALS = 3
# A job that has paused like this before is suspected, and called hung, only after this many times as long.
SUSPECT_FACTOR, HANG_FACTOR = 1.5, 2.5
_SUPERSEDED = (Topic.STALL, Topic.PAUSES, Topic.STRAGGLER, Topic.UNUSED)


def hangs(nodes: Sequence[NodeDiagnosis], claims: list[Claim]) -> list[Claim]:
    """Return `claims` with hangs in place of what they explain. Each node is told what is only suspected."""
    for diagnosis in nodes:
        diagnosis.suspicion = None
    if not any(_is_still(watch.device) for each in nodes for watch in each.watches.values()):
        return claims
    by_name = {diagnosis.node.name: diagnosis for diagnosis in nodes}
    for key, ranks in _still_runs(nodes):
        still = min(rank.device.still_seconds for rank in ranks)
        usual = max(map(_usual_pause, ranks))
        reason = find_reason(ranks, still) if still >= SUSPECT_FACTOR * usual else None
        if not reason:
            continue
        patience = max(reason.patience, LEAST_INTERVALS * ranks[0].node.interval)
        if not reason.is_certain:
            patience = max(patience, HANG_FACTOR * usual)
        places = {(rank.node.name, rank.device.id) for rank in ranks}
        if still >= patience and reason.has_watched:
            others = [claim for claim in claims if not _is_about(claim, places)]
            claims = [*others, _claim(key, ranks, reason, still)]
        elif reason.patience <= 2 * HANG_SECONDS or any(rank.device.spins for rank in ranks):
            claims = [_suspected(claim) if _is_about(claim, places) else claim for claim in claims]
            _tell_nodes(by_name, ranks, reason, still)
    return claims


def _is_still(device: Device) -> bool:
    return device.held and device.measured and device.still_seconds >= SUSPECT_SECONDS


def _still_runs(nodes: Sequence[NodeDiagnosis]) -> Iterator[tuple[Hashable, list[Rank]]]:
    """Sets of ranks that depend on each other, none of which has lately given its device work."""
    for launch, ranks in find_launches(nodes).items():
        all_still = all(_is_still(rank.device) for rank in ranks)
        if are_one_run(ranks) or (all_still and any(rank.device.spins for rank in ranks)):
            if all_still:
                yield launch, ranks
            continue
        by_holder: dict[Hashable, list[Rank]] = {}
        for rank in ranks:
            by_holder.setdefault(rank.holder, []).append(rank)
        for holder, own in by_holder.items():
            if all(_is_still(rank.device) for rank in own):
                yield holder, own


def _usual_pause(rank: Rank) -> float:
    """The longest that it has paused for, more than once, and gone on."""
    began = rank.watch.began
    if began is None:
        return 0.0
    lengths = sorted(dip.seconds for dip in rank.device.activity.dips if not dip.open and dip.start >= began)
    for longer, shorter in zip(reversed(lengths), reversed(lengths[:-1]), strict=False):
        if longer <= ALIKE * shorter:
            return longer
    return 0.0


def _is_about(claim: Claim, places: set[tuple[str, str]]) -> bool:
    """Each place is a node and a device."""
    if claim.subject.topic not in _SUPERSEDED:
        return False
    return any((claim.node, device) in places for device in claim.finding.devices)


def _suspected(claim: Claim) -> Claim:
    if claim.finding.cause in PERIODIC:
        return claim
    finding, doubt = claim.finding, ", and it may be hung"
    reason = finding.reason and finding.reason + doubt
    doubtful = msgspec.structs.replace(finding, summary=finding.summary + doubt, reason=reason)
    return replace(claim, finding=doubtful)


def _no_work(ranks: Sequence[Rank], still: float) -> str:
    return f"no work on {name_ranks_devices(ranks, with_node=False)} for {duration(still)}"


def _tell_nodes(nodes: dict[str, NodeDiagnosis], ranks: Sequence[Rank], reason: Reason, still: float) -> None:
    suspicion = Suspicion(
        why=reason.why,
        evidence=(_no_work(ranks, still), *reason.evidence),
        devices=frozenset(rank.device.id for rank in ranks),
        can_be_told=reason.can_be_told,
    )
    for rank in ranks:
        nodes[rank.node.name].suspicion = suspicion


def _claim(key: Hashable, ranks: Sequence[Rank], reason: Reason, still: float) -> Claim:
    first = reason.stuck[0]
    stuck = set(reason.stuck)
    finding = Finding(
        cause=Cause.HANG,
        devices=tuple(rank.device.id for rank in reason.stuck),
        pids=reason.pids,
        summary=f"The job is hung: {reason.why}",
        reason=reason.why,
        evidence=(_no_work(ranks, still), *reason.evidence),
        advice=reason.advice,
        lost_percent=100.0,
        waiting_devices=tuple(rank.device.id for rank in ranks if rank not in stuck),
    )

    def loss(start: float, end: float) -> dict[str, float]:
        return {rank.device.id: end - start for rank in ranks}

    until = first.device.time
    return Claim(
        node=first.node.name,
        subject=Subject(Topic.HANG, key),
        finding=finding,
        label=name_ranks_devices(reason.stuck, spans_nodes(ranks)),
        since=until - still,
        until=until,
        loss=loss,
        busy_loss=spinning_part(loss, ranks),
    )
