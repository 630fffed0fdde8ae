"""Signs in a trainer's processes that it is getting somewhere, though its device shows nothing."""

from perfmon.model.loader import Loader
from perfmon.model.node import NodeState
from perfmon.model.trainer import Trainer
from perfmon.model.waits import Wait
from perfmon.units import MIB

# A step takes some Python, and puts the loop to sleep at least once. A timed wait wakes, and does nothing.
STEP_CORES, STEP_WAKEUPS = 0.002, 0.3
POLL_SECONDS = 100e-6  # of CPU time for each wake-up: a loop that only polls takes less
COLLECTIVE_BYTES_PER_SECOND = 20e3  # written to sockets; a log line or a heartbeat is far less
COUNTER_LAG_SECONDS = 4.0  # counters are read every 2 s, and a loader asks for batches ahead
COUNTER_SECONDS = 20.0
IO_BYTES_PER_SECOND = 100e3
GROWTH_BYTES_PER_SECOND = 0.25 * MIB


def counts_steps(trainer: Trainer, still_since: float, now: float) -> bool:
    """Whether its loader's queue, progress bar or event file has kept moving since its device went still."""
    moved_at = trainer.progress.moved_at
    if moved_at is None or moved_at < still_since + COUNTER_LAG_SECONDS:
        return False
    return now - moved_at < COUNTER_SECONDS


def takes_steps(trainer: Trainer, start: float, end: float, *, spins: bool) -> bool:
    """In both halves of that time, so that one burst of logging does not count."""
    middle = (start + end) / 2
    return _steps_in(trainer, start, middle, spins) and _steps_in(trainer, middle, end, spins)


def _steps_in(trainer: Trainer, start: float, end: float, spins: bool) -> bool:
    loader = trainer.loader(start, lambda interval: interval.overlap(start, end))
    if loader and _loop_steps(loader):
        return True
    if not spins:  # workers may well be busy while an idle device waits for them
        return False
    if loader and loader.running * len(loader.active) >= STEP_CORES:
        return True
    written = trainer.written(start, end)
    return bool(written and written.sent_bytes >= COLLECTIVE_BYTES_PER_SECOND * written.seconds)


def _loop_steps(loader: Loader) -> bool:
    if loader.loop_wakeups < STEP_WAKEUPS or loader.loop_cpu < STEP_CORES:
        return False
    return loader.loop_in(Wait.TIMER) < 0.5 and loader.loop_cpu / loader.loop_wakeups > POLL_SECONDS


def moves_data(node: NodeState, trainer: Trainer, since: float) -> bool:
    """Whether it reads, writes or fills memory, as when it loads weights, saves, or fills a buffer."""
    written = trainer.written(since, node.now)
    if written and max(written.sent_bytes, written.stored_bytes) >= IO_BYTES_PER_SECOND * written.seconds:
        return True
    pids = [trainer.pid, *(worker.pid for worker in trainer.family.workers)]
    if sum(node.processes.read_rate(pid) or 0 for pid in pids) >= IO_BYTES_PER_SECOND:
        return True
    sizes = [each for each in trainer.resident if each.time >= since]
    if len(sizes) < 2:
        return False
    first, last = sizes[0], sizes[-1]
    grown = last.trainer_bytes + last.workers_bytes - first.trainer_bytes - first.workers_bytes
    return grown >= GROWTH_BYTES_PER_SECOND * (last.time - first.time)
