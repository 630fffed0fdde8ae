"""Why a loader's worker processes keep the loop waiting."""

import math

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Case
from perfmon.diagnosis.rules.cores import HEADROOM, core_limit, gain_within_cores
from perfmon.model.snapshot import Finding
from perfmon.model.waits import Wait
from perfmon.text import plural
from perfmon.units import rate, share

DISK_SHARE = 0.15  # healthy workers are seldom found on storage at all
# Workers that mostly compute, or mostly sleep, gain less from a faster disk than from something else.
DISK_OVER_COMPUTING, DISK_OVER_ASLEEP = 0.3, 0.5
HEAVY_FAULTS = 200  # a second, in each worker
QUEUED_SHARE = 0.3
SATURATED_SHARE = 0.55  # of a worker's time running or queued; healthy ones are near 0.2
WORTHWHILE_GAIN = 1.15
PLACE_SHARE = 0.25  # of the workers' time, for a place to be named
ROUND_UP = 0.7  # of a core is enough for one more worker
SPARE_CORE = 0.3  # less is none

BLOCKED_ON = {
    Wait.FUTEX: "on a lock or another thread",
    Wait.SOCKET: "on a socket",
    Wait.CHILD: "on a subprocess or a pipe",
    Wait.TIMER: "in sleep()",
    Wait.DRIVER: "in the device's driver",
}
STORAGE_ADVICE = "Copy the data to a node-local SSD, or pack it into large files that are read in order"
FIND_THE_WAIT = (
    "Find what they wait for (a server, a lock, a subprocess) in a worker's stack, and cache or batch it"
)


def slow_storage(case: Case) -> Finding | None:
    loader = case.during
    is_faulting = loader.faults >= HEAVY_FAULTS and loader.disk + loader.asleep >= DISK_SHARE
    least = max(DISK_SHARE, DISK_OVER_COMPUTING * loader.demand, DISK_OVER_ASLEEP * loader.asleep)
    if not case.may_wait or not (loader.disk >= least or is_faulting):
        return None
    reading = sum(case.stall.node.processes.read_rate(pid) or 0 for pid in loader.active)
    evidence = [
        case.waiting(),
        f"{case.the_workers()} blocked on storage {share(loader.disk)}, running {share(loader.running)}",
        f"{loader.faults:,.0f} major page faults a second each" if is_faulting else None,
        f"reading {rate(reading)}" if reading else None,
    ]
    return case.stall.finding(Cause.SLOW_STORAGE, "the loader waits for storage", evidence, STORAGE_ADVICE)


def too_few_cores(case: Case) -> Finding | None:
    loader = case.during
    if case.may_wait:
        why = "the loader has too few cores"
        who = _workers_lack_cores(case)
    elif case.explains(loader.queued) and loader.queued >= QUEUED_SHARE and not case.stall.one_pause:
        why = "the trainer has too few cores"
        who = f"the trainer is queued for a core {share(case.overall.queued)}"
    else:
        return None
    if not who:
        return None
    limit = core_limit(case)
    return case.stall.finding(Cause.TOO_FEW_CORES, why, [case.waiting(), who, limit.evidence], limit.advice)


def _workers_lack_cores(case: Case) -> str | None:
    """The evidence, if they do."""
    loader = case.during
    if loader.demand < SATURATED_SHARE:
        return None
    is_queued = loader.worker_queued >= QUEUED_SHARE
    # With cores to spare, time in the queue is only the scheduler being slow to spread the load.
    is_crowded = is_queued and (case.free_cores or 0) < case.used_cores * case.rivals / 2
    if not is_crowded and gain_within_cores(case) >= min(WORTHWHILE_GAIN, case.best_gain):
        return None
    if is_queued:
        queued = share(loader.worker_queued)
        return f"{case.the_workers()} queued for a core {queued}, running {share(loader.running)}"
    return f"{case.the_workers()} at {share(loader.running)} CPU, with no core for another"


def too_few_workers(case: Case) -> Finding | None:
    loader = case.during
    if not case.may_wait or loader.demand < SATURATED_SHARE:
        return None
    now = case.workers
    count = math.ceil(now * case.best_gain * HEADROOM)
    if case.spare_cores is not None:
        room_for = case.spare_cores / max(loader.running, 0.1)
        count = min(count, math.floor(now + room_for + 1 - ROUND_UP))
    count = max(count, now + 1)
    gain = min(case.best_gain, count / now, gain_within_cores(case))
    aside = "; ".join(filter(None, [f"now {now}", case.stall.framework.other_spelling]))
    return case.stall.finding(
        Cause.TOO_FEW_WORKERS,
        "the data loader has too few workers",
        [case.waiting(), f"{case.the_workers()} at {share(loader.running)} CPU", room(case)],
        f"Try {case.set_workers(count)} ({aside}): up to {gain:.1f}× the steps per second",
        suggested_workers=count,
        expected_gain=round(gain, 2),
    )


def room(case: Case) -> str | None:
    """Where more workers or threads would run."""
    free = case.free_cores
    if free is None:
        return None
    allowed = plural(case.quota or len(case.cores), "allowed core")
    if free < min(SPARE_CORE, case.others_cores):
        return f"other processes take {case.others_cores:.1f} of {allowed}, and would share them"
    digits = 0 if free >= 10 else 1
    ranks = f", for {case.rivals} ranks" if case.rivals > 1 else ""
    return f"{free:.{digits}f} of {allowed} free{ranks}"


def workers_blocked(case: Case) -> Finding | None:
    loader = case.during
    if not case.workers or not case.waits or loader.asleep < 1 - SATURATED_SHARE:
        return None
    if loader.has_batches_ready or case.explains(loader.pin_cpu or 0):
        return None  # the batches are made, so the hold-up is after the workers
    kind = max(BLOCKED_ON, key=lambda kind: loader.worker_waits.get(kind, 0.0))
    asleep = f"{case.the_workers()} asleep {share(loader.asleep)}"
    if loader.worker_waits.get(kind, 0.0) >= PLACE_SHARE:
        asleep += f", {BLOCKED_ON[kind]}"
    elif case.stall.one_pause:
        return None  # a worker with nothing to do sleeps just as one that polls a socket does
    return case.stall.finding(
        Cause.WORKERS_BLOCKED,
        "the loader workers are waiting for something else",
        [case.waiting(), asleep, f"on storage only {share(loader.disk)}"],
        FIND_THE_WAIT,
    )
