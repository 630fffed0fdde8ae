"""The evidence about one stalled trainer, gathered once for all the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from perfmon.causes import Cause
from perfmon.diagnosis.frameworks import Framework, framework_of
from perfmon.model.devices import Device, name_devices
from perfmon.model.loader import Loader
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.text import plural
from perfmon.units import parse_ranges, share

# Shares of the device's idle time. Looks are a sample, and the host also works while the device does.
WAITS_SHARE, MAY_WAIT_SHARE, BUSY_SHARE = 0.5, 0.4, 0.6
WHOLE_WAIT_SHARE = 0.7  # a wait this large is taken for all of the idle time
QUEUED_FACTOR = 4
SOME_WORK_CORES = 0.005
BEST_BUSY_SHARE = 0.95  # a healthy job still leaves its device idle a little
LEAST_BUSY_SHARE = 0.02  # keeps the gain finite


@dataclass(frozen=True)
class Stall:
    """What is known without probes."""

    node: NodeState
    trainer: Trainer | None
    devices: Sequence[Device]  # none where only the process signals speak
    lost: float  # the share of time
    one_pause: bool
    mild: bool = False

    @property
    def framework(self) -> Framework:
        return framework_of(self.trainer, self.devices)

    @property
    def on_tiles(self) -> bool:
        return any(device in self.node.devices.tiles for device in self.devices)

    def finding(
        self, cause: Cause, why: str, evidence: Sequence[str | None], advice: str, **more: Any
    ) -> Finding:
        if self.devices:
            verb = "is" if len(self.devices) == 1 else "are"
            what = f"{name_devices(self.devices)} {verb} idle {share(self.lost)} of the time"
        else:
            what = f"Process {self.pids[0]} waits for data {share(self.lost)} of the time"
            evidence = [*evidence, "no accelerator reading: judged from the processes alone"]
        if any(device.presumed_holder for device in self.devices):
            evidence = [*evidence, f"process {self.pids[0]} is a guess: the driver names none that is here"]
        return Finding(
            cause=cause,
            devices=tuple(device.id for device in self.devices),
            pids=self.pids,
            summary=f"{what}: {why}",
            reason=why,
            evidence=tuple(line for line in evidence if line),
            advice=advice,
            lost_percent=round(100 * self.lost, 1),
            mild=self.mild,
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
        if busy is None or not allowed:
            return None
        return f"{busy:.1f} of {plural(allowed, 'allowed core')} busy"


@dataclass(frozen=True)
class Case:
    """A stall, and what the probes saw meanwhile."""

    stall: Stall
    trainer: Trainer
    during: Loader  # weighted toward the time in which the device was idle
    overall: Loader
    idle: float  # the device's idle share, weighted as `during` is
    rivals: int  # stalled trainers, this one included, that draw on the same cores

    @cached_property
    def workers(self) -> int:
        """A guess counts only if it has done some work, or if the loop waits where it would for a worker."""
        family = self.trainer.family
        does_nothing = family.guessed and self.overall.running < SOME_WORK_CORES
        if does_nothing and not self._awaits_idle_guess():
            return 0
        return len(self.during.active) or len(family.workers)

    def _awaits_idle_guess(self) -> bool:
        if self.during.is_blind:
            return self.waits and not self.main_is_busy
        has_threads = bool(self.during.threads)  # a wait on a lock may be for those
        return self.explains(self.during.loop_in(Wait.POLL)) or (self.waits and not has_threads)

    def explains(self, time_share: float) -> bool:
        """Whether that much of the loop's time would account for the device's idle time."""
        return time_share >= WAITS_SHARE * self.idle

    @property
    def waits(self) -> bool:
        """Whether waiting for the loader accounts for the idle time."""
        return self.explains(self.during.wait)

    @property
    def may_wait(self) -> bool:
        """A prefetch thread of the job's own turns the wait into one on a lock."""
        blocked = max(self.during.wait, self.during.loop_in(Wait.POLL, Wait.FUTEX))
        return self.workers > 0 and blocked >= MAY_WAIT_SHARE * self.idle

    @property
    def main_is_busy(self) -> bool:
        loader = self.during
        working = loader.cpu + loader.loop_in(Wait.DISK)
        # On a crowded host even a loop that only sleeps spends time in the queue for a core.
        return working + min(loader.queued, QUEUED_FACTOR * working) >= BUSY_SHARE * self.idle

    @property
    def blocked_on(self) -> Wait | None:
        """What the loop itself waits for while the device idles, where that is surely not its loader."""
        kinds = (
            [Wait.SOCKET, Wait.CHILD] if self.workers else [Wait.SOCKET, Wait.CHILD, Wait.POLL, Wait.INPUT]
        )
        shares = {kind: self.during.loop_in(kind) for kind in kinds}
        shares[Wait.TIMER] = self.during.loop_in(Wait.TIMER) - (1 - self.idle)  # some sleep for the device
        kind = max(shares, key=shares.__getitem__)
        return kind if self.explains(shares[kind]) else None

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
        if self.quota:
            free = min(free, self.quota - self.used_cores * self.rivals)
        return max(0.0, free)

    @cached_property
    def others_cores(self) -> float:
        """What processes outside the job take of those cores."""
        node = self.stall.node
        busy = node.host.busy_cores(self.cores, smooth=True)
        if busy is None or self.quota:
            return 0.0
        return max(0.0, busy - max(self.used_cores, node.our_watched_cores()))

    @property
    def spare_cores(self) -> float | None:
        """What more workers could get. The scheduler would share a neighbour's core evenly."""
        return None if self.free_cores is None else (self.free_cores + self.others_cores / 2) / self.rivals

    @property
    def best_gain(self) -> float:
        """With no more waiting."""
        lost = self.stall.lost
        if self.stall.devices and self.during.wait < WHOLE_WAIT_SHARE * self.idle:
            lost *= max(WAITS_SHARE, self.during.wait / self.idle)  # the rest is not the loader's doing
        return max(1.0, BEST_BUSY_SHARE / max(LEAST_BUSY_SHARE, 1 - lost))

    def waiting(self) -> str | None:
        if not self.stall.devices or not self.waits:
            return None
        if self.during.is_blind:
            return "the trainer sleeps, and this kernel does not say where"
        return f"the trainer waits for data {share(self.overall.wait)}"

    def the_workers(self) -> str:
        return plural(self.workers, "presumed worker" if self.trainer.family.guessed else "worker")

    def set_workers(self, count: int) -> str:
        return self.stall.framework.set_workers(count)
