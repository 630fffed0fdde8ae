"""Why the training loop itself keeps its device waiting."""

import math

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.rules.cores import HEADROOM, NOT_WORKERS
from perfmon.diagnosis.rules.loader import BLOCKED_ON, ROUND_UP, SATURATED_SHARE, SPARE_CORE
from perfmon.model.snapshot import Finding
from perfmon.model.waits import Wait
from perfmon.units import rate, share

WRITE_SECONDS = 6.0
WRITE_BYTES_PER_SECOND = 20e6  # far more than any log
MOST_FIRST_WORKERS = 8
NOTABLE_DISK_SHARE = 0.1
_PLACES = BLOCKED_ON | {Wait.POLL: "on a socket or a pipe", Wait.INPUT: "in an event loop"}

# Advice that stacks make more exact, where they can be read.
IF_LOADING = "If that work is data loading (its stack will tell), "
PROFILE_THE_LOOP = "Profile the loop (logging, metrics, .item(), gc.collect())"
LOOK_AT_STACK = "Look at the trainer's Python stack (perfmon stacks) to see what it is doing"


def constant_saving(case: Case) -> Finding | None:
    """Saves so frequent that they leave no separate dips."""
    now = case.stall.node.now
    written = case.trainer.written(now - WRITE_SECONDS, now)
    if not written or case.waits or not case.main_is_busy:
        return None
    if written.stored_bytes < WRITE_BYTES_PER_SECOND * written.seconds:
        return None
    evidence = [
        f"the trainer writes {rate(written.stored_bytes / written.seconds)}",
        "it does not wait for data",
    ]
    advice = case.stall.framework.save_less
    return case.stall.finding(Cause.CHECKPOINT, "the trainer keeps writing", evidence, advice)


def _loop_evidence(case: Case) -> str:
    evidence = f"the trainer is at {share(case.overall.cpu)} CPU"
    if kind := case.blocked_on:
        evidence += f", and waits {_PLACES[kind]}"
    return evidence


def no_workers(case: Case) -> Finding | None:
    if case.workers or case.stall.one_pause or not (case.main_is_busy or case.blocked_on):
        return None
    free = 1.0 if case.free_cores is None else case.free_cores
    # The first worker takes over the core that the loop uses for loading now.
    room_for = math.floor(1 + free / case.rivals + 1 - ROUND_UP)
    count = max(1, min(MOST_FIRST_WORKERS, math.ceil(case.best_gain * HEADROOM), room_for))
    advice = f"{IF_LOADING}try {case.set_workers(count)}"
    if case.stall.framework.other_spelling:
        advice += f" ({case.stall.framework.other_spelling})"
    if free < SPARE_CORE and case.main_is_busy:
        advice += ", with a core to run on"
    disk = case.overall.loop_in(Wait.DISK)
    return case.stall.finding(
        Cause.NO_WORKERS,
        "the main process does the host work, with no loader workers",
        [
            _loop_evidence(case),
            f"on storage {share(disk)}" if disk >= NOTABLE_DISK_SHARE else None,
            "no worker processes",
            case.stall.host_cores(),
        ],
        advice,
        suggested_workers=count,
    )


def main_process(case: Case) -> Finding | None:
    loader = case.during
    if not case.workers or case.stall.one_pause or not (case.main_is_busy or case.blocked_on):
        return None
    if case.may_wait and loader.demand >= SATURATED_SHARE:
        return None
    if case.explains(loader.pin_cpu or 0):
        detail = f"pinning memory takes {share(loader.pin_cpu)}"
        advice = "Send smaller batches (uint8, converted on the device)"
    elif case.waits:
        return None
    else:
        detail = f"waits for data {share(case.overall.wait)}"
        advice = PROFILE_THE_LOOP
    return case.stall.finding(
        Cause.MAIN_PROCESS,
        "the training loop itself is slow, not the loader",
        [_loop_evidence(case), detail, f"{case.the_workers()} at {share(case.overall.running)} CPU"],
        f"{advice}; {NOT_WORKERS}",
    )


def host_stall(stall: Stall, case: Case | None, looking: bool) -> Finding:
    """The device waits, and the evidence names no cause. Say what is missing."""
    trainer = stall.trainer
    if not stall.node.processes.table:
        seen = "no readings of processes"
        advice = "Run perfmon on the node, where it can see the job's loader"
    elif not trainer and not any(map(stall.node.awaits_holder, stall.devices)):
        seen = "its process cannot be seen from here (another container, or hidepid)"
        advice = "Run perfmon inside the job's container, or as its user"
    elif trainer and trainer.denied:
        seen = f"where {trainer.family.trainer.user}'s process waits may not be read"
        advice = f"Run perfmon as {trainer.family.trainer.user} to learn the cause"
    elif looking or not case:
        seen = "looking for the cause"
        advice = "Give it a few seconds"
    elif case.during.loop_in(Wait.STOPPED) > 0.5:
        seen = "the trainer is stopped, by a signal or a debugger"
        advice = "Let it continue"
    else:
        seen = _what_is_ruled_out(case)
        advice = LOOK_AT_STACK
    pause = stall.devices[0].activity.pause if stall.devices and stall.one_pause else None
    length = f"one pause of {pause.seconds:.0f} s" if pause else None
    return stall.finding(Cause.HOST_STALL, "waiting for the host", [length, stall.host_cores(), seen], advice)


def _what_is_ruled_out(case: Case) -> str:
    loader = case.during
    if loader.has_batches_ready:
        return "its workers have batches ready, so it is not the loader"
    busy = f"the trainer is at {share(case.overall.cpu)} CPU"
    if case.explains(loader.loop_in(Wait.DRIVER)):
        return f"{busy}, and waits {_PLACES[Wait.DRIVER]}"
    if loader.is_blind:
        return f"{busy}, and this kernel does not say where it sleeps"
    if case.waits:
        return f"{busy}, and waits"
    if case.explains(loader.loop_in(Wait.FUTEX)):
        return f"{busy}, and waits {_PLACES[Wait.FUTEX]}"
    return f"{busy}, and does not wait for a loader"
