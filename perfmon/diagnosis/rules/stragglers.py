"""Ranks that wait for another. They spin while they wait, so the slow one looks the least busy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from perfmon.causes import PERIODIC, Cause
from perfmon.diagnosis.claims import UNNAMED, Claim, Subject, Topic
from perfmon.diagnosis.node import NodeDiagnosis
from perfmon.diagnosis.stall import StallWatch
from perfmon.diagnosis.trainers import LEAST_LOOK_SECONDS
from perfmon.model.devices import name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.samples.devices import Gpu
from perfmon.text import plural
from perfmon.units import share

IDLE_POWER_SHARE = 0.1  # of the limit: about what a GPU draws doing nothing
COLLECTIVE_POWER_SHARE = 0.12  # and what spinning in a collective may add
SPINNING_EFFORT = 0.05
BUSY_SHARE = 0.85
HARDER_FACTOR = 1.6
_WAITS_UNEXPLAINED = (UNNAMED, Cause.WORKERS_BLOCKED)


@dataclass(frozen=True, eq=False)
class Rank:
    node: NodeState
    trainer: Trainer | None
    watch: StallWatch
    key: object

    @property
    def number(self) -> int | None:
        return self.trainer.family.trainer.rank if self.trainer else None

    @property
    def busy(self) -> float:
        activity = self.watch.device.activity
        return 1 - (activity.idle_share(activity.end - 6, activity.end) or 0.0)

    @property
    def effort(self) -> float | None:
        """Its power above idle, as a share of its limit."""
        gpus = [gpu for gpu in self.watch.device.readings if isinstance(gpu, Gpu)]
        shares = [
            gpu.power_watts / gpu.power_limit_watts
            for gpu in gpus
            if gpu.power_watts and gpu.power_limit_watts
        ]
        return max(0.0, sum(shares) / len(shares) - IDLE_POWER_SHARE) if len(shares) > 1 else None


def _are_one_run(ranks: list[Rank]) -> bool:
    """Experiments started from one batch script all inherit its rank, so the numbers must differ."""
    if all(rank.trainer and rank.trainer.family.trainer.distributed for rank in ranks):
        return len({(rank.node.name, rank.key) for rank in ranks}) > 1
    numbers = {rank.number for rank in ranks}
    return None not in numbers and len(numbers) == len({(rank.node.name, rank.key) for rank in ranks}) > 1


def _launch(node: NodeState, trainer: Trainer | None, key: object) -> object:
    """The same for ranks that work together, as far as can be told."""
    if not trainer:
        if node.job:
            return ("job", node.job.id)
        return key if node.processes.table else node.name  # a vendor's log has no processes to tell by
    process = trainer.family.trainer
    # Rank 0 may have started the others, as in Lightning. Only they then have the launch's variables.
    others = (other.family.trainer for other in node.processes.trainers.values())
    if launch := next((p.launch for p in others if p.parent == process.pid and p.launch), process.launch):
        return launch
    if process.parent in node.processes.trainers:
        process = node.processes.by_pid[process.parent]
    script = re.sub(r"\d+", "", process.command).split()[:2]
    return (node.name, process.parent, process.user, tuple(script))


def device_stragglers(nodes: Sequence[NodeDiagnosis], claims: list[Claim]) -> list[Claim]:
    """Return `claims` with stragglers added, and without the stalls that are only their echo."""
    stalls = {(c.node, c.subject[1]): c for c in claims if c.subject[0] == "stall" and c.finding.devices}
    stalls |= {(c.node, c.subject[1]): c for c in claims if c.subject[0] == "pauses"}
    if not stalls and _draw_alike(nodes):
        return claims
    launches: dict[object, list[Rank]] = {}
    for each in nodes:
        for key, (trainer, watches) in each.groups.items():
            ranks = [
                Rank(each.node, trainer, watch, key)
                for watch in watches
                if watch.began or (each.node.name, key) in stalls
            ]
            launches.setdefault(_launch(each.node, trainer, key), []).extend(ranks)
    for launch, ranks in launches.items():
        if len(ranks) < 2:
            continue
        own = {
            rank: claim
            for rank in ranks
            if (claim := stalls.get((rank.node.name, rank.key)))
            and rank.watch.device.id in claim.finding.devices
        }
        found = _starved(ranks, own) if own else _overworked(ranks)
        if found:
            slow, waiting, lost = found
            echoes = [own.get(rank) for rank in waiting]
            claims = [claim for claim in claims if not any(claim is echo for echo in echoes)]
            claims.append(_claim(launch, slow, waiting, lost, own.get(slow[0])))
    return claims


def _draw_alike(nodes: Sequence[NodeDiagnosis]) -> bool:
    """The quick way out on a healthy job."""
    readings = (w.device.reading for each in nodes for w in each.watches.values() if w.warm)
    watts = [gpu.power_watts for gpu in readings if isinstance(gpu, Gpu) and gpu.power_watts]
    return len(watts) < 2 or max(watts) < 1.3 * min(watts) + 1


Found = tuple[list[Rank], list[Rank], float]  # the slow ranks, those that wait, and the share lost


def _starved(ranks: list[Rank], own: dict[Rank, Claim]) -> Found | None:
    def cause(rank: Rank) -> str | None:
        claim = own.get(rank)
        return claim.finding.cause if claim else None

    slow = [rank for rank in ranks if cause(rank) and cause(rank) not in _WAITS_UNEXPLAINED]
    slow = sorted(slow or [rank for rank in ranks if cause(rank)], key=lambda rank: rank.busy)
    worst = slow[0]
    lost = (own[worst].finding.lost_percent or 0.0) / 100
    chosen, one_run = set(slow), _are_one_run(ranks)

    def waits(rank: Rank) -> bool:
        if cause(rank):  # a peer that sleeps while it waits is idle too, with batches to spare
            return cause(rank) == UNNAMED and _has_looked(rank) and abs(rank.busy - worst.busy) < 0.15
        if rank.busy < BUSY_SHARE or rank.effort is None or worst.effort is None:
            return False
        if SPINNING_EFFORT < rank.effort < 0.6 * worst.effort and not one_run:
            return False  # a lighter experiment from the same script
        # Doing the same work, it draws what the slow rank draws. Working flat out, it would draw far more.
        flat_out = worst.effort / worst.busy if worst.busy > 0.1 else 0.3
        return rank.effort <= min(
            (worst.effort + flat_out) / 2 + 0.02, worst.effort + 2 * COLLECTIVE_POWER_SHARE
        )

    waiting = [rank for rank in ranks if rank not in chosen and waits(rank)]
    # One rank saving while the others wait is a checkpoint, and needs no second name.
    if not waiting or cause(worst) in PERIODIC or 2 * len(waiting) < len(ranks) - len(slow):
        return None
    return slow, waiting, lost


def _has_looked(rank: Rank) -> bool:
    loader = rank.trainer.loader(rank.node.now - 8) if rank.trainer else None
    return bool(loader and loader.seconds >= LEAST_LOOK_SECONDS)


def _overworked(ranks: list[Rank]) -> Found | None:
    """All read busy, but one draws far more: it has more to do, and the rest wait for it."""
    efforts = [(effort, rank) for rank in ranks if (effort := rank.effort) is not None]
    if len(efforts) < len(ranks) or any(len(rank.watch.device.readings) < 4 for rank in ranks):
        return None
    top = max(effort for effort, _ in efforts)
    slow = [rank for effort, rank in efforts if effort > 0.85 * top]
    waiting = [(effort, rank) for effort, rank in efforts if effort * HARDER_FACTOR <= top]
    if top < 0.25 or 2 * len(waiting) < len(ranks) or not all(rank.busy >= BUSY_SHARE for rank in ranks):
        return None
    if not _are_one_run(ranks):
        return None  # a sweep of unequal experiments looks just the same
    return slow, [rank for _, rank in waiting], 1 - median_high(effort for effort, _ in waiting) / top


def _name(ranks: list[Rank], with_node: bool) -> str:
    nodes = {rank.node.name for rank in ranks}
    if len(nodes) > 1:
        return f"{len(ranks)} devices on {len(nodes)} nodes"
    return name_devices([rank.watch.device for rank in ranks]) + (f" on {nodes.pop()}" if with_node else "")


def _claim(launch: object, slow: list[Rank], waiting: list[Rank], lost: float, own: Claim | None) -> Claim:
    worst = slow[0]
    spread = len({rank.node.name for rank in (*slow, *waiting)}) > 1
    label, others = _name(slow, spread), _name(waiting, spread)
    named = own.finding if own and own.finding.cause != UNNAMED else None
    effort = waiting[0].effort
    if waiting[0].busy >= BUSY_SHARE and effort is not None:
        looks = f"{others} only {'looks' if len(waiting) == 1 else 'look'} busy: {share(waiting[0].busy)} "
        looks += f"at {share(effort + IDLE_POWER_SHARE)} of full power"
    else:
        looks = f"{others} idle with it"
    if own:
        itself = f"{label} idle {share(lost)}"
        advice = (
            named.advice if named else "Find what holds up that rank's process: the others are not at fault"
        )
    else:
        itself = f"{label} at {share((worst.effort or 0) + IDLE_POWER_SHARE)} of full power"
        advice = "Even out the work among the ranks (batch sizes, sequence lengths, pipeline stages)"
    because = f": {named.summary.partition(': ')[2]}" if named else ""
    verb = "holds" if len(slow) == 1 else "hold"
    finding = Finding(
        cause=Cause.STRAGGLER,
        devices=tuple(rank.watch.device.id for rank in slow),
        pids=tuple(dict.fromkeys(rank.trainer.pid for rank in slow if rank.trainer)),
        summary=f"{label} {verb} up {plural(len(waiting), 'other')}{because}",
        evidence=(itself, looks, *(named.evidence if named else ())),
        advice=advice,
        lost_percent=round(100 * lost, 1),
        waiting_devices=tuple(rank.watch.device.id for rank in waiting),
    )

    def loss(start: float, end: float) -> dict[str, float]:
        seconds = worst.watch.device.activity.idle_seconds(start, end) if own else lost * (end - start)
        return dict.fromkeys(finding.waiting_devices, seconds)

    now = worst.node.now
    return Claim(
        worst.node.name,
        Subject(Topic.STRAGGLER, launch),
        finding,
        label,
        own.since if own else now - 4,
        now,
        loss,
    )
