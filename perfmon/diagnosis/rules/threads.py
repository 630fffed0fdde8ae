"""Why a loader made of threads (tf.data, DALI, a pool) keeps the loop waiting."""

import math

from perfmon.causes import Cause
from perfmon.diagnosis.evidence import Case
from perfmon.diagnosis.rules.cores import HEADROOM, core_limit, gain_within_cores
from perfmon.diagnosis.rules.loader import STORAGE_ADVICE, WORTHWHILE_GAIN, room
from perfmon.model.loader import ThreadShares
from perfmon.model.snapshot import Finding
from perfmon.model.waits import Wait
from perfmon.text import plural
from perfmon.units import share

SATURATED_CORES = 0.75  # summed over the threads
AT_WORK_SHARE = 0.08
# Threads that share the GIL fill one core between them, and each asks for it again every 5 ms.
GIL_MOST_CORES, GIL_RUNS_PER_SECOND = 1.2, 60
GIL_ASLEEP = 0.55  # of one thread's time, summed over those at work
IO_WAITS = {
    Wait.DISK: "storage",
    Wait.SOCKET: "a socket",
    Wait.POLL: "a socket",
    Wait.CHILD: "a subprocess",
    Wait.TIMER: "a timer",
}


def loader_threads(case: Case) -> Finding | None:
    loader = case.during
    if case.workers or case.stall.one_pause or not loader.threads:
        return None
    if not case.explains(_wait(case)):
        return None
    computing = sum(thread.running + thread.queued for thread in loader.threads)
    in_io = len(loader.threads) * _io_share(case)
    if computing >= SATURATED_CORES:
        return _computing(case)
    if not case.explains(computing + in_io):
        return None
    return _waiting_for_io(case) if in_io > computing else _not_ahead(case, computing)


def _wait(case: Case) -> float:
    """The share in which the loop waits for another thread."""
    loader = case.during
    if loader.is_blind:
        return loader.loop_in(Wait.ASLEEP)
    return loader.loop_in(Wait.FUTEX)


def _io_share(case: Case) -> float:
    kinds = (Wait.DISK, Wait.ASLEEP) if case.during.is_blind else tuple(IO_WAITS)
    return sum(case.during.thread_waits.get(kind, 0.0) for kind in kinds)


def _finding(case: Case, why: str, evidence: list[str | None], advice: str) -> Finding:
    waiting = f"the loop waits for its threads {share(_wait(case))}"
    return case.stall.finding(Cause.LOADER_THREADS, why, [waiting, *evidence], advice)


def _more_threads(case: Case, now: int) -> str:
    gain = 1 / max(0.05, 1 - case.stall.lost)
    return case.stall.framework.more_threads.format(count=max(now + 1, math.ceil(now * gain * HEADROOM)))


def _computing(case: Case) -> Finding:
    threads = case.during.threads
    at_work = [thread for thread in threads if thread.running + thread.queued >= AT_WORK_SHARE]
    count = max(1, len(at_work))
    used = f"{plural(count, 'thread')} at {sum(thread.running for thread in threads):.1f} cores in all"
    own_cores = int((case.quota or len(case.cores) or count) / case.rivals)
    workers = max(2, min(count, own_cores))
    processes = f"Load in processes (a DataLoader with {case.set_workers(workers)})"
    if case.stall.framework.threads_share_gil and _share_the_gil(case, at_work):
        why = "the loader's threads take turns at Python's GIL"
        return _finding(case, why, [used, room(case)], f"{processes}; more threads will not help")
    if gain_within_cores(case) < min(WORTHWHILE_GAIN, case.best_gain):
        limit = core_limit(case, "more threads will not help")
        return _finding(case, "the loader's threads fill their cores", [used, limit.evidence], limit.advice)
    advice = _more_threads(case, count)
    if case.stall.framework.threads_share_gil and count == 1:  # with one thread, the GIL cannot show
        advice = f"{processes}, or in more threads if that work releases the GIL"
    return _finding(case, "the loader's threads are saturated", [used, room(case)], advice)


def _not_ahead(case: Case, computing: float) -> Finding:
    why = "the loader's threads do not work ahead of the loop"
    return _finding(case, why, [f"they use {computing:.1f} cores in all"], _more_threads(case, 1))


def _share_the_gil(case: Case, at_work: list[ThreadShares]) -> bool:
    """Threads that only share a core are queued for it. These sleep until it is their turn."""
    if len(at_work) < 2 or case.during.cpu > GIL_MOST_CORES:
        return False
    asleep = sum(1 - thread.running - thread.queued for thread in at_work)
    runs = sum(thread.runs for thread in at_work) / len(at_work)
    return asleep >= GIL_ASLEEP and runs >= GIL_RUNS_PER_SECOND


def _waiting_for_io(case: Case) -> Finding:
    loader = case.during
    share_in_io = _io_share(case)
    count = max(1, round(len(loader.threads) * share_in_io))
    kind = max(IO_WAITS, key=lambda kind: loader.thread_waits.get(kind, 0.0))
    on_storage = kind == Wait.DISK and loader.thread_waits.get(kind, 0.0) >= share_in_io / 2
    place = IO_WAITS[kind] if on_storage or not loader.is_blind else "something else"
    cores = sum(thread.running for thread in loader.threads)
    advice = _more_threads(case, count)
    return _finding(
        case,
        "the loader's threads wait on I/O",
        [f"{plural(count, 'thread')} waiting for {place}, at {cores:.1f} cores in all"],
        f"{STORAGE_ADVICE}. Or else: {advice}" if on_storage else advice,
    )
