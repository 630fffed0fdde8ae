"""The evidence about one stalled trainer, gathered once for all the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from perfmon.causes import Cause
from perfmon.model.devices import Device, name_devices
from perfmon.model.loader import Loader
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.text import plural
from perfmon.units import parse_ranges, share


@dataclass(frozen=True)
class Stall:
    """What is known without a close look."""

    node: NodeState
    trainer: Trainer | None
    devices: Sequence[Device]  # none where only the process signals speak
    lost: float  # the share of time
    one_pause: bool

    @property
    def on_tiles(self) -> bool:
        return any(device.reading.vendor == "sambanova" for device in self.devices)

    def finding(
        self, cause: Cause, why: str, evidence: Sequence[str | None], advice: str, **more: Any
    ) -> Finding:
        if self.devices:
            verb = "is" if len(self.devices) == 1 else "are"
            what = f"{name_devices(self.devices)} {verb} idle {share(self.lost)} of the time"
        else:
            what = f"Process {self.pids[0]} waits for data {share(self.lost)} of the time"
            evidence = [*evidence, "no accelerator reading: judged from the processes alone"]
        return Finding(
            cause=cause,
            devices=tuple(device.id for device in self.devices),
            pids=self.pids,
            summary=f"{what}: {why}",
            evidence=tuple(line for line in evidence if line),
            advice=advice,
            lost_percent=round(100 * self.lost, 1),
            **more,
        )

    @property
    def pids(self) -> tuple[int, ...]:
        if self.trainer:
            return (self.trainer.pid,)
        return tuple(dict.fromkeys(pid for device in self.devices for pid in device.holders))

    def host_cores(self) -> str | None:
        busy = self.node.busy_cores()
        allowed = self.node.host.allowed_count(self.node.job_cores)
        return (
            None if busy is None or not allowed else f"{busy:.1f} of {plural(allowed, 'allowed core')} busy"
        )


@dataclass(frozen=True)
class Case:
    stall: Stall
    trainer: Trainer
    during: Loader  # weighted toward the time in which the device was idle
    overall: Loader
    idle: float  # the device's idle share, weighted as `during` is
    rivals: int  # stalled trainers, this one included, that draw on the same cores

    @cached_property
    def workers(self) -> int:
        """A guess counts only if it has done some work."""
        family = self.trainer.family
        if family.guessed and self.overall.running < 0.005 and not self.waits:
            return 0
        return len(self.during.active) or len(family.workers)

    @property
    def waits(self) -> bool:
        """Whether waiting for the loader accounts for the idle time."""
        return self.during.wait >= 0.5 * self.idle

    @property
    def may_wait(self) -> bool:
        """A prefetch thread of the job's own turns the wait into one on a lock."""
        main = self.during.main
        blocked = main.get(Wait.POLL, 0.0) + main.get(Wait.FUTEX, 0.0)
        return self.workers > 0 and blocked >= 0.4 * self.idle

    @property
    def main_is_busy(self) -> bool:
        return self.during.cpu + self.during.main.get(Wait.DISK, 0.0) + self.during.queued >= 0.6 * self.idle

    @cached_property
    def cores(self) -> frozenset[int]:
        """Those that the workers may run on."""
        family = self.trainer.family
        active = [worker for worker in family.workers if worker.pid in self.during.active] or [family.trainer]
        return frozenset().union(*(parse_ranges(process.cores or "") for process in active))

    @property
    def quota(self) -> float | None:
        quota = self.trainer.family.trainer.quota_cores
        return quota if quota and quota < len(self.cores) else None

    @property
    def used_cores(self) -> float:
        return self.overall.cpu + self.overall.running * len(self.overall.active)

    @cached_property
    def free_cores(self) -> float | None:
        busy = self.stall.node.host.busy_cores(self.cores, smooth=True)
        if busy is None or not self.cores:
            return None
        free = len(self.cores) - busy
        return max(0.0, min(free, self.quota - self.used_cores * self.rivals) if self.quota else free)

    @cached_property
    def others_cores(self) -> float:
        """What processes outside the job take of those cores."""
        node = self.stall.node
        state, busy = node.processes, node.host.busy_cores(self.cores, smooth=True)
        watched = (
            pid for pid, process in state.by_pid.items() if process.watched and node.is_our_process(pid)
        )
        ours = max(self.used_cores, sum(state.cpu.get(pid, 0.0) for pid in watched))
        return 0.0 if busy is None or self.quota else max(0.0, busy - ours)

    @property
    def spare_cores(self) -> float | None:
        """What more workers could get. The scheduler would share a neighbour's core evenly."""
        return None if self.free_cores is None else (self.free_cores + self.others_cores / 2) / self.rivals

    @property
    def best_gain(self) -> float:
        """With no more waiting. A healthy job still leaves its device idle a little."""
        lost = self.stall.lost
        if self.stall.devices and self.during.wait < 0.7 * self.idle:  # the rest is not the loader's doing
            lost *= max(0.5, self.during.wait / self.idle)
        return max(1.0, 0.95 / max(0.02, 1 - lost))

    def waiting(self) -> str | None:
        if not self.stall.devices or not self.waits:
            return None
        return f"the trainer waits for data {share(self.overall.wait)}"

    def the_workers(self) -> str:
        return plural(self.workers, "presumed worker" if self.trainer.family.guessed else "worker")

    def set_workers(self, count: int) -> str:
        return f"--num-workers {count}" if self.stall.on_tiles else f"num_workers={count}"
