"""Sorts samples of stacks by whose they are: a training loop's, its other threads' or its workers'."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from perfmon.model.code import Doing, Stack, bare_name, doing, is_in, is_own, is_plumbing, without_parent
from perfmon.samples.stacks import ProcessStacks, Profiles
from perfmon.words import Word


class Part(Word):
    LOOP = "loop"
    THREADS = "threads"
    WORKERS = "workers"


class Thread(NamedTuple):
    name: str
    stacks: list[Stack]  # one for each sample, oldest first


def threads_of(process: ProcessStacks) -> list[Thread]:
    """The main thread is first. A recording that names a frame or a stack that it lacks gives none."""
    try:
        stacks = [without_parent(tuple(process.frames[place] for place in each)) for each in process.stacks]
        threads = [Thread(t.name, [stacks[place] for place in t.samples]) for t in process.threads]
    except IndexError:
        return []
    whole = [thread for thread in threads if thread.stacks and all(thread.stacks)]
    return sorted(whole, key=lambda thread: is_in(thread.stacks[0][0], "threading.py"))


def _is_parked(stack: Stack) -> bool:
    """It waits for another thread to end, or for an event loop's next event."""
    joins = any(bare_name(f) in ("join", "_shutdown") and is_in(f, "threading.py") for f in stack)
    return joins or (len(stack) > 1 and is_in(stack[-2], "asyncio/"))


def is_at_work(stack: Stack) -> bool:
    """Of a thread beside the loop. Libraries keep many that only wait."""
    in_pool = any(bare_name(f) == "run" and is_in(f, "concurrent/futures/thread") for f in stack)
    return in_pool or (any(map(is_own, stack)) and doing(stack) != Doing.THREAD_WAIT)


def is_idle_worker(stack: Stack) -> bool:
    """It waits to be given a batch to make."""
    waiting = ("multiprocessing/", "selectors.py", "concurrent/futures/")
    return doing(stack) != Doing.LOADING and all(is_plumbing(f) or is_in(f, *waiting) for f in stack)


def _only_sleeps(thread: Thread) -> bool:
    return all(stack[-1].calls == ("sleep",) for stack in thread.stacks)


def split_loop(threads: list[Thread]) -> tuple[Thread, list[Thread]]:
    """The thread that runs the training loop, and the others that do anything. `threads` is not empty."""
    main = threads[0]
    others = [thread for thread in threads[1:] if any(map(is_at_work, thread.stacks))]
    others = [thread for thread in others if not _only_sleeps(thread)] or others  # a heartbeat, say
    if not others or not all(map(_is_parked, main.stacks)):
        return main, others
    loop = max(others, key=lambda thread: sum(doing(stack) != Doing.OTHER for stack in thread.stacks))
    return loop, [thread for thread in others if thread is not loop]


def loop_stack(process: ProcessStacks) -> Stack:
    """Its last sample; empty if it has none."""
    threads = threads_of(process)
    return split_loop(threads)[0].stacks[-1] if threads else ()


class Seen(NamedTuple):
    """One sample."""

    part: Part
    stack: Stack
    time: float
    seconds: float  # that it stands for


class Burst:
    def __init__(self, time: float, reading: Profiles) -> None:
        self.end = time - reading.age_seconds
        self.start = self.end - reading.seconds
        self._processes = reading.processes

    @cached_property
    def trainers(self) -> dict[int, ProcessStacks]:
        return {process.pid: process for process in self._processes if process.trainer is None}

    def samples(self, trainer: int) -> Iterator[Seen]:
        for process in self._processes:
            threads = threads_of(process) if trainer in (process.pid, process.trainer) else []
            if not threads:
                continue
            loop, others = split_loop(threads)
            if process.trainer is not None:
                yield from self._spread(Part.WORKERS, threads[0], len(threads[0].stacks))
                continue
            yield from self._spread(Part.LOOP, loop, len(loop.stacks))
            for thread in others:
                seen = self._spread(Part.THREADS, thread, len(loop.stacks))
                yield from (each for each in seen if is_at_work(each.stack))

    def _spread(self, part: Part, thread: Thread, looks: int) -> Iterator[Seen]:
        """py-spy keeps the samples' order and not their times. A thread may have missed some `looks`."""
        seconds = self.end - self.start
        for place, stack in enumerate(thread.stacks):
            time = self.start + seconds * (place + 0.5) / len(thread.stacks)
            yield Seen(part, stack, time, seconds / looks)
