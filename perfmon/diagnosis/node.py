"""Runs every rule that concerns one node."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from perfmon.causes import Cause
from perfmon.diagnosis.claims import Claim
from perfmon.diagnosis.rules.devices import little_device_work, throttled, unused_devices
from perfmon.diagnosis.rules.faults import device_faults
from perfmon.diagnosis.rules.memory import memory_growth
from perfmon.diagnosis.stall import StallWatch
from perfmon.diagnosis.trainers import TrainerWatch
from perfmon.model.devices import Device
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.units import parse_ranges

DECISIVE_SECONDS = 3.5  # of probes, after which the rules seldom change their mind
DECISIVE_CORE_READINGS = 3
FIRST_SECONDS = 3.5  # by then a hang is suspected, or the processes have shown steps


class Holder(Struct, frozen=True, gc=False):
    """Whoever gives some devices their work: a process or, where none is known, the device stands for it."""

    pid: int | None
    device_id: str | None = None


def holder_of(device: Device, trainer: Trainer | None) -> Holder:
    if trainer:
        return Holder(trainer.pid)
    if device.holders:
        return Holder(device.holders[0])
    return Holder(None, device.id)


class Suspicion(NamedTuple):
    """A hang that has not lasted long enough to be a finding."""

    why: str
    evidence: tuple[str, ...]
    devices: frozenset[str]
    can_be_told: bool  # False: however long it lasts, it may as well be a very light model


class Group(NamedTuple):
    """A holder's measured devices, one that is at work first. A trainer may have none."""

    trainer: Trainer | None
    watches: list[StallWatch]


class NodeDiagnosis:
    def __init__(self, node: NodeState) -> None:
        self.node = node
        self.watches: dict[str, StallWatch] = {}  # of our devices
        self.groups: dict[Holder, Group] = {}
        self.trainers: dict[Holder, TrainerWatch] = {}
        self.suspicion: Suspicion | None = None

    def claims(self) -> list[Claim]:
        self._regroup()
        return [
            *self._holders_claims(),
            *self._throttled(),
            *unused_devices(self.node, self.watches),
            *device_faults(self.node, self.watches),
            *(claim for claim in memory_growth(self.node) if not self._is_bystander(claim.finding.pids[0])),
        ]

    def _holders_claims(self) -> Iterator[Claim]:
        stalled: Counter[frozenset[int]] = Counter()
        if any(watch.is_stalled for watch in self.watches.values()):
            stalled.update(_cores_of(group) for group in self.groups.values() if _is_stalled(group))
        for holder, group in self.groups.items():
            rivals = self._rivals(group, stalled) if stalled or not group.watches else 1
            claims = self.trainers[holder].claims(self.node, group.trainer, group.watches, rivals)
            yield from self._with_loads(group, claims) if self.node.devices.tiles else claims

    def _with_loads(self, group: Group, claims: list[Claim]) -> list[Claim]:
        tiles = [watch.device for watch in group.watches if watch.device.reading.loads]
        loads = little_device_work(self.node, tiles) if tiles else None
        if not loads:
            return claims
        # A model this small always leaves its tiles idle; only a loader's fault adds to that.
        implied = (Cause.HOST_STALL, Cause.MAIN_PROCESS)
        return [loads, *(claim for claim in claims if claim.finding.cause not in implied)]

    def _throttled(self) -> Iterator[Claim]:
        for watch in self.watches.values():
            if watch.device.braked and not watch.device.trouble:
                yield from filter(None, [throttled(self.node, watch.device)])

    def awaiting_first_look(self) -> list[Device]:
        """The devices that are idle or spin, and have been watched too briefly to say why."""
        devices = []
        for watch in self.watches.values():
            device = watch.device
            is_new = device.time - device.first_time < FIRST_SECONDS or len(device.readings) < 2
            if not is_new or not device.held:
                continue
            if device.spins or watch.has_idled or (watch.since and len(device.readings) < 2):
                devices.append(device)
        return devices

    def is_undecided(self) -> bool:
        node = self.node
        if len(node.host.cores) < DECISIVE_CORE_READINGS:
            return True
        if not all(name in node.collectors for name in node.sources.accelerators):
            return True
        if node.silent_sources() or self.awaiting_first_look():
            return True
        for trainer, watches in self.groups.values():
            if any(not watch.warm and watch.began is not None for watch in watches):
                return True
            if not trainer and any(node.awaits_holder(watch.device) for watch in watches):
                return True
            if trainer and trainer.probed and trainer.probed_seconds < DECISIVE_SECONDS:
                return True
        return any(watch.device.braked and len(watch.device.readings) < 2 for watch in self.watches.values())

    def _regroup(self) -> None:
        before = self.watches
        self.watches = {}
        self.groups = {}
        for device in self.node.devices.by_id.values():
            if not self.node.is_ours(device):
                continue
            watch = before.get(device.id)
            if not watch or watch.device is not device:
                watch = StallWatch(device)
            self.watches[device.id] = watch
            self._follow(watch)
        self._add_trainers_without_devices()
        if self.trainers.keys() != self.groups.keys():
            self.trainers = {key: self.trainers.get(key) or TrainerWatch(key) for key in self.groups}

    def _follow(self, watch: StallWatch) -> None:
        device = watch.device
        trainer = self.node.trainer_of(device)
        watch.update(trainer.born if trainer else 0.0)
        if not device.held or not device.measured:
            return
        holder = holder_of(device, trainer)
        group = self.groups.get(holder)
        if not group:
            self.groups[holder] = Group(trainer, [watch])
        elif watch.warm and not group.watches[0].warm:
            group.watches.insert(0, watch)
        else:
            group.watches.append(watch)

    def _add_trainers_without_devices(self) -> None:
        node = self.node
        trainers = {group.trainer for group in self.groups.values()}
        for pid, trainer in node.processes.trainers.items():
            if trainer in trainers or not trainer.family.workers or not node.is_our_process(pid):
                continue
            held = [device for device in node.devices.by_id.values() if pid in device.users]
            if not any(device.measured for device in held) and not self._is_bystander(pid):
                self.groups[Holder(pid)] = Group(trainer, [])

    def _is_bystander(self, pid: int) -> bool:
        """It holds no device, and some other trainer of ours does. That one is the job."""
        devices = self.node.devices.by_id.values()
        if any(pid in device.users for device in devices):
            return False
        held = [watch.device for watch in self.watches.values() if watch.device.held]
        return bool(held) and all(self.node.trainer_of(device) for device in held)

    def _rivals(self, group: Group, stalled: Counter[frozenset[int]]) -> int:
        """How many trainers would draw on this one's free cores if each were given more workers.

        `stalled` counts the stalled trainers by the cores that they may run on.
        """
        if not group.watches:
            stalled = Counter(_cores_of(other) for other in self.groups.values() if not other.watches)
        if not group.trainer or not stalled:
            return 1
        cores = _cores_of(group)
        return max(1, sum(count for others, count in stalled.items() if not cores.isdisjoint(others)))


def _is_stalled(group: Group) -> bool:
    return any(watch.is_stalled for watch in group.watches)


def _cores_of(group: Group) -> frozenset[int]:
    cores = group.trainer.family.trainer.cores if group.trainer else None
    return parse_ranges(cores or "")
