"""Runs every rule that concerns one node."""

from perfmon.diagnosis.claims import Claim
from perfmon.diagnosis.rules.devices import little_device_work, throttled, unused_devices
from perfmon.diagnosis.rules.memory import memory_growth
from perfmon.diagnosis.stall import StallWatch
from perfmon.diagnosis.trainers import TrainerWatch
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.samples.devices import Tile
from perfmon.units import parse_ranges

DECISIVE_SECONDS = 3.5

Group = tuple[Trainer | None, list[StallWatch]]


class NodeDiagnosis:
    def __init__(self, node: NodeState) -> None:
        self.node = node
        self.watches: dict[str, StallWatch] = {}  # of our devices
        self.groups: dict[object, Group] = {}  # each holder with its measured devices
        self.trainers: dict[object, TrainerWatch] = {}

    def claims(self) -> list[Claim]:
        node = self.node
        self._regroup()
        claims: list[Claim] = []
        troubled = [
            t for t, watches in self.groups.values() if t and not all(w.since is None for w in watches)
        ]
        for key, (trainer, watches) in self.groups.items():
            if key not in self.trainers:
                self.trainers[key] = TrainerWatch(key)
            found = self.trainers[key].claims(
                node, trainer, watches, self._rivals(trainer, troubled, watches)
            )
            tiles = [watch.device for watch in watches if isinstance(watch.device.reading, Tile)]
            if tiles and (loads := little_device_work(node, tiles)):
                # A model this small always leaves its tiles idle; only a loader's fault adds to that.
                found = [loads, *(c for c in found if c.finding.cause not in ("host-stall", "main-process"))]
            claims += found
        if len(self.trainers) > len(self.groups):
            self.trainers = {key: self.trainers[key] for key in self.groups}
        for watch in self.watches.values():
            if watch.device.braked and not watch.device.trouble and (claim := throttled(node, watch.device)):
                claims.append(claim)
        claims += unused_devices(node, self.watches)
        claims += memory_growth(node)
        return claims

    def is_undecided(self) -> bool:
        node = self.node
        if len(node.host.cores) < 3 or not all(name in node.collectors for name in node.sources.accelerators):
            return True
        for trainer, watches in self.groups.values():
            if any(not watch.warm and watch.began is not None for watch in watches):
                return True
            if (
                trainer
                and trainer.probed
                and sum(m.end - m.start for m in trainer.moments) < DECISIVE_SECONDS
            ):
                return True
        return any(watch.device.braked and len(watch.device.readings) < 2 for watch in self.watches.values())

    def _regroup(self) -> None:
        node, before = self.node, self.watches
        self.watches, self.groups = {}, {}
        for device in node.devices.by_id.values():
            if not node.is_ours(device):
                continue
            watch = before.get(device.id)
            if not watch or watch.device is not device:
                watch = StallWatch(device)
            self.watches[device.id] = watch
            trainer = node.trainer_of(device)
            watch.update(trainer.born if trainer else 0.0)
            if device.held and device.measured:
                key = trainer.pid if trainer else device.holders[0] if device.holders else device.id
                watches = self.groups.setdefault(key, (trainer, []))[1]
                watches.insert(0 if watch.warm and watches and not watches[0].warm else len(watches), watch)
        for pid, trainer in node.processes.trainers.items():
            if pid not in self.groups and trainer.family.workers and node.is_our_process(pid):
                holds = [device for device in node.devices.by_id.values() if pid in device.holders]
                if not any(device.measured for device in holds):
                    self.groups[pid] = (trainer, [])

    def _rivals(self, trainer: Trainer | None, troubled: list[Trainer], watches: list[StallWatch]) -> int:
        """How many trainers would draw on this one's free cores if each were given more workers."""
        if not watches:
            troubled = [other for other, held in self.groups.values() if other and not held]
        if not trainer or len(troubled) < 2:
            return 1
        cores = parse_ranges(trainer.family.trainer.cores or "")
        return max(1, sum(not cores.isdisjoint(parse_ranges(t.family.trainer.cores or "")) for t in troubled))
