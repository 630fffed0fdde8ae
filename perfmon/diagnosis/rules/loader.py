"""Why a trainer keeps its device waiting: one rule per cause, tried in order."""

import math
from collections.abc import Callable

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.rules.pauses import SAVE_ADVICE
from perfmon.model.snapshot import Finding
from perfmon.model.waits import Wait
from perfmon.text import plural
from perfmon.units import format_ranges, parse_ranges, rate, share

DISK_SHARE = 0.15
HEAVY_FAULTS = 200  # a second, in each worker
QUEUED_SHARE = 0.3
SATURATED_SHARE = 0.55
WORTHWHILE_GAIN = 1.15
HEADROOM = 1.15
WRITE_BYTES_PER_SECOND = 20e6

NOT_WORKERS = "more workers will not help"
_BLOCKED_ON = {
    Wait.FUTEX: "on a lock or another thread",
    Wait.SOCKET: "on a socket",
    Wait.CHILD: "on a subprocess or a pipe",
    Wait.TIMER: "in sleep()",
}


def slow_storage(case: Case) -> Finding | None:
    loader = case.during
    faulting = loader.faults >= HEAVY_FAULTS and loader.disk + loader.asleep >= DISK_SHARE
    # Workers that mostly compute gain more from company than from a faster disk.
    blocking = loader.disk >= max(
        DISK_SHARE, 0.3 * (loader.running + loader.worker_queued), 0.5 * loader.asleep
    )
    if not case.may_wait or not (blocking or faulting):
        return None
    rates = [case.stall.node.processes.read_rate(pid) for pid in loader.active]
    reading = sum(value for value in rates if value)
    return case.stall.finding(
        Cause.SLOW_STORAGE,
        "the loader waits for storage",
        [
            case.waiting(),
            f"{case.the_workers()} blocked on storage {share(loader.disk)}, running {share(loader.running)}",
            f"{loader.faults:,.0f} major page faults a second each" if faulting else None,
            f"reading {rate(reading)}" if reading else None,
        ],
        "Copy the data to a node-local SSD, or pack it into large files that are read in order",
    )


def _gain_within_cores(case: Case) -> float:
    if case.spare_cores is None or case.used_cores <= 0:
        return math.inf
    return 1 + case.spare_cores / case.used_cores


def too_few_cores(case: Case) -> Finding | None:
    loader = case.during
    if case.may_wait:
        saturated = loader.running + loader.worker_queued >= SATURATED_SHARE
        # With cores to spare, time in the queue is only the scheduler being slow to spread the load.
        crowded = (
            loader.worker_queued >= QUEUED_SHARE
            and (case.free_cores or 0) < 0.5 * case.used_cores * case.rivals
        )
        if not (saturated and (crowded or _gain_within_cores(case) < WORTHWHILE_GAIN)):
            return None
        who = f"{case.the_workers()} queued for a core {share(loader.worker_queued)}, "
        who += f"running {share(loader.running)}"
    elif loader.queued >= 0.5 * case.idle and loader.queued >= QUEUED_SHARE and not case.stall.one_pause:
        who = f"the trainer is queued for a core {share(case.overall.queued)}"
    else:
        return None
    limit, advice = _core_limit(case)
    why = "the loader has too few cores" if case.may_wait else "the trainer has too few cores"
    return case.stall.finding(Cause.TOO_FEW_CORES, why, [case.waiting(), who, limit], advice)


def _core_limit(case: Case) -> tuple[str, str]:
    """What holds the cores back, and how to lift it."""
    node, cores = case.stall.node, case.cores
    listed = f"{plural(len(cores), 'core')} (CPU {format_ranges(cores)})"
    wanted = max(math.ceil(case.used_cores * case.best_gain * HEADROOM), len(cores) // case.rivals + 1)
    trainers_cores = parse_ranges(case.trainer.family.trainer.cores or "")
    given = node.host.allowed(node.job_cores)
    if case.quota:
        advice = f"Raise the container's CPU limit to {wanted * case.rivals} cores; {NOT_WORKERS}"
        return f"a CPU quota of {plural(case.quota, 'core')}", advice
    if cores < trainers_cores:
        advice = (
            "Unpin the workers: unset KMP_AFFINITY and OMP_PROC_BIND, or reset affinity in worker_init_fn"
        )
        return f"the workers are pinned to {listed}, the trainer has {len(trainers_cores)}", advice
    others = case.others_cores
    if others >= max(0.5, 0.35 * len(cores)):
        advice = f"Stop or move the other work on these cores; {NOT_WORKERS}"
        return f"other processes take {others:.1f} of its {listed}", advice
    shared = f"{listed} allowed, {case.free_cores or 0:.1f} free"
    shared += f", for {case.rivals} ranks" if case.rivals > 1 else ""
    if node.job:
        return shared, f"Ask for {node.job.scheduler.ask_for_cores(wanted)}; {NOT_WORKERS}"
    if cores < given:
        advice = f"Widen the job's affinity (taskset, numactl, KMP_AFFINITY); {NOT_WORKERS}"
        return f"pinned to {listed} of {len(given)}", advice
    return shared, f"Give it {wanted * case.rivals} cores, or make batches cheaper; {NOT_WORKERS}"


def too_few_workers(case: Case) -> Finding | None:
    loader = case.during
    if not case.may_wait or loader.running + loader.worker_queued < SATURATED_SHARE:
        return None
    now, free = case.workers, case.free_cores
    count = math.ceil(now * case.best_gain * HEADROOM)
    if case.spare_cores is not None:
        count = min(count, math.floor(now + case.spare_cores / max(loader.running, 0.1) + 0.3))
    count = max(count, now + 1)
    gain = min(case.best_gain, count / now, _gain_within_cores(case))
    allowed = plural(case.quota or len(case.cores), "allowed core")
    room = None if free is None else f"{free:.{0 if free >= 10 else 1}f} of {allowed} free"
    return case.stall.finding(
        Cause.TOO_FEW_WORKERS,
        "the data loader has too few workers",
        [
            case.waiting(),
            f"{case.the_workers()} at {share(loader.running)} CPU",
            f"{room}, for {case.rivals} ranks" if room and case.rivals > 1 else room,
        ],
        f"Try {case.set_workers(count)} (now {now}): up to {gain:.1f}× the steps per second",
        suggested_workers=count,
        expected_gain=round(gain, 2),
    )


def workers_blocked(case: Case) -> Finding | None:
    loader = case.during
    if not case.workers or not case.waits or loader.asleep < 1 - SATURATED_SHARE:
        return None
    if (loader.ready or 0) >= 0.6 or (loader.pin_cpu or 0) >= 0.5 * case.idle:
        return None  # the batches are made, so the hold-up is after the workers
    kind = max(_BLOCKED_ON, key=lambda name: loader.worker_waits.get(name, 0.0))
    place = _BLOCKED_ON[kind] if loader.worker_waits.get(kind, 0.0) >= 0.25 else None
    if not place and case.stall.one_pause:
        return None  # a worker with nothing to do sleeps just as one that polls a socket does
    return case.stall.finding(
        Cause.WORKERS_BLOCKED,
        "the loader workers are waiting for something else",
        [
            case.waiting(),
            f"{case.the_workers()} asleep {share(loader.asleep)}" + (f", {place}" if place else ""),
            f"on storage only {share(loader.disk)}",
        ],
        "Find what they wait for (a server, a lock, a subprocess) in a worker's stack, and cache or batch it",
    )


def constant_saving(case: Case) -> Finding | None:
    """Saves so frequent that they leave no separate dips."""
    now = case.stall.node.now
    written = case.trainer.written(now - 6, now)
    if not written or case.waits or not case.main_is_busy or written[2] < WRITE_BYTES_PER_SECOND * written[0]:
        return None
    return case.stall.finding(
        Cause.CHECKPOINT,
        "the trainer keeps writing",
        [f"the trainer writes {rate(written[2] / written[0])}", "it does not wait for data"],
        SAVE_ADVICE,
    )


def no_workers(case: Case) -> Finding | None:
    if case.workers or case.stall.one_pause or not case.main_is_busy:
        return None
    disk, free = case.overall.main.get(Wait.DISK, 0.0), case.free_cores
    count = max(1, min(8, math.ceil(case.best_gain * HEADROOM), math.floor((free or 1) / case.rivals + 1.3)))
    return case.stall.finding(
        Cause.NO_WORKERS,
        "the main process does the host work, with no loader workers",
        [
            f"the trainer is at {share(case.overall.cpu)} CPU",
            f"on storage {share(disk)}" if disk >= 0.1 else None,
            "no worker processes",
            case.stall.host_cores(),
        ],
        f"If that work is data loading (its stack will tell), try {case.set_workers(count)}",
        suggested_workers=count,
    )


def main_process(case: Case) -> Finding | None:
    loader = case.during
    slack = loader.running + loader.worker_queued < SATURATED_SHARE or not case.may_wait
    pinning = (loader.pin_cpu or 0) >= 0.5 * case.idle
    if (
        not case.workers
        or case.stall.one_pause
        or not (slack and case.main_is_busy)
        or (case.waits and not pinning)
    ):
        return None
    return case.stall.finding(
        Cause.MAIN_PROCESS,
        "the training loop itself is slow, not the loader",
        [
            f"the trainer is at {share(case.overall.cpu)} CPU",
            f"pinning memory takes {share(loader.pin_cpu)}"
            if pinning
            else f"waits for data {share(case.overall.wait)}",
            f"{case.the_workers()} at {share(case.overall.running)} CPU",
        ],
        f"Send smaller batches (uint8, converted on the device); {NOT_WORKERS}"
        if pinning
        else f"Profile the loop (logging, metrics, .item(), gc.collect()); {NOT_WORKERS}",
    )


RULES: tuple[Callable[[Case], Finding | None], ...] = (
    slow_storage,
    too_few_cores,
    too_few_workers,
    workers_blocked,
    constant_saving,
    no_workers,
    main_process,
)


def host_stall(stall: Stall, case: Case | None, looking: bool) -> Finding:
    """The device waits, and the evidence names no cause. Say what is missing."""
    trainer = stall.trainer
    advice = "Look at the trainer's Python stack to see what it is doing (key s, or py-spy dump)"
    if not stall.node.processes.table:
        seen, advice = (
            "no readings of processes",
            "Run perfmon on the node, where it can see the job's loader",
        )
    elif not trainer:
        seen = "its process cannot be seen from here (another container, or hidepid)"
        advice = "Run perfmon inside the job's container, or as its user"
    elif trainer.denied:
        seen = f"where {trainer.family.trainer.user}'s process waits may not be read"
        advice = f"Run perfmon as {trainer.family.trainer.user} to learn the cause"
    elif looking or not case:
        seen, advice = "looking for the cause", "Give it a few seconds"
    elif case.during.main.get(Wait.STOPPED, 0) > 0.5:
        seen, advice = "the trainer is stopped, by a signal or a debugger", "Let it continue"
    elif (case.during.ready or 0) >= 0.6:
        seen = "its workers have batches ready, so it is not the loader"
    else:
        seen = f"the trainer is at {share(case.overall.cpu)} CPU, and "
        seen += "waits" if case.waits else "does not wait for a loader"
    pause = stall.devices[0].activity.pause if stall.devices and stall.one_pause else None
    length = f"one pause, {pause.seconds:.0f} s so far" if pause else None
    return stall.finding(Cause.HOST_STALL, "waiting for the host", [length, stall.host_cores(), seen], advice)
