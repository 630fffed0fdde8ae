"""Counts the batches that a trainer asks its DataLoader workers for.

The trainer sends each worker one message for each batch, through a thread that does nothing else. The
kernel counts every thread's writes.
"""

from typing import NamedTuple

from perfmon.collectors.system import procfs
from perfmon.model.families import Family

# multiprocessing writes a message of over 16 KiB apart from its header, so two writes average half that.
SPLIT_MESSAGE_BYTES = 8192


class Loader(NamedTuple):
    first_worker: int
    feeders: tuple[str, ...]  # the io file of each worker's thread


class _Traffic(NamedTuple):
    written_bytes: int
    reads: int
    writes: int


class _Birth(NamedTuple):
    started: float
    id: int  # which orders those born in the same tick of the clock
    feeder: str | None  # None for a worker


def _traffic(io_file: bytes) -> _Traffic | None:
    words = io_file.split(None, 8)
    return _Traffic(int(words[3]), int(words[5]), int(words[7])) if len(words) > 7 else None


def find_loaders(family: Family) -> list[Loader]:
    """A loader starts its workers, and then a thread for each. Other threads that only write, such as a
    logger's, are told from those by when they were born."""
    if not family.workers:
        return []
    births = [_Birth(worker.started, worker.pid, None) for worker in family.workers]
    births += _writing_threads(family.trainer.pid)
    loaders = []
    workers: list[int] = []
    feeders: list[str] = []
    for birth in sorted(births):
        if birth.feeder is None:
            if feeders:  # the workers before had too few threads to be a loader's
                workers, feeders = [], []
            workers.append(birth.id)
        elif workers:
            feeders.append(birth.feeder)
            if len(feeders) == len(workers):
                loaders.append(Loader(workers[0], tuple(feeders)))
                workers, feeders = [], []
    return loaders


def _writing_threads(pid: int) -> list[_Birth]:
    births = []
    for thread in procfs.list_folder(f"/proc/{pid}/task"):
        task = f"/proc/{pid}/task/{thread}"
        traffic = _traffic(procfs.read_bytes(f"{task}/io"))
        if not traffic or traffic.reads > 1 or not traffic.writes:  # glibc reads one setting, in any thread
            continue
        if stat := procfs.parse_stat(procfs.read_bytes(f"{task}/stat")):
            births.append(_Birth(stat.started, int(thread), f"{task}/io"))
    return births


def count_batches(loader: Loader, files: procfs.KeptOpen) -> int | None:
    """None once the loader has ended."""
    batches = 0
    for feeder in loader.feeders:
        traffic = _traffic(files.read(feeder))
        if not traffic:
            return None
        is_split = traffic.written_bytes > SPLIT_MESSAGE_BYTES * traffic.writes
        batches += traffic.writes // 2 if is_split else traffic.writes
    return batches
