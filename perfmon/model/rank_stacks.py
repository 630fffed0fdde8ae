"""Where each rank of a job stands. Ranks that stand at the same place are merged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from perfmon.model.code import (
    Doing,
    Line,
    Stack,
    bare_name,
    doing,
    file_name,
    is_own,
    library_path,
    line_of,
    may_wait_for_peers,
    outline,
)
from perfmon.model.stacks import is_idle_worker, loop_stack
from perfmon.samples.stacks import ProcessStacks, StackDumps
from perfmon.text import plural
from perfmon.units import format_ranges

NAMED_RANKS = 3  # more are only counted in a summary
SUMMARY_GROUPS = 3
NAMED_PROCESSES = 4


@dataclass(frozen=True)
class Stand:
    """One rank's stack."""

    pid: int
    rank: int | None
    stack: Stack
    worker_pid: int | None = None  # of the loader worker that it waits for
    worker_stack: Stack = ()
    problem: str | None = None

    @cached_property
    def line(self) -> Line | None:
        stack = self.worker_stack or self.stack
        return line_of(stack) if stack else None

    @cached_property
    def words(self) -> str:
        """Such as: all_reduce, train.py:88"""
        line = self.line
        if not line:
            return ""
        name = bare_name(line.frame)
        if line.calls:
            name = line.calls.rpartition(" ")[2]
        words = f"{name}, {file_name(line.frame.path)}:{line.frame.line}"
        return f"{words} (a loader worker)" if self.worker_stack else words


@dataclass(frozen=True)
class Member:
    node: str
    pid: int
    rank: int | None


@dataclass(frozen=True)
class StackGroup:
    members: tuple[Member, ...]
    stand: Stand  # the first member's

    def who(self, most: int = NAMED_RANKS) -> str:
        ranks = {member.rank for member in self.members if member.rank is not None}
        count = len(self.members)
        if len(ranks) < count:
            return f"process {self.members[0].pid}" if count == 1 else f"{count} processes"
        if count > most:
            return plural(count, "rank")
        return f"{'rank' if count == 1 else 'ranks'} {format_ranges(ranks)}"

    @property
    def summary(self) -> str:
        return f"{self.who()} not read" if self.stand.problem else f"{self.who()} in {self.stand.words}"


def stands_of(dumps: StackDumps) -> dict[int, Stand]:
    """By the rank's PID."""
    workers: dict[int, list[ProcessStacks]] = {}
    for process in dumps.processes:
        if process.trainer is not None:
            workers.setdefault(process.trainer, []).append(process)
    ranks = [process for process in dumps.processes if process.trainer is None]
    return {process.pid: _stand(process, workers.get(process.pid, [])) for process in ranks}


def _stand(process: ProcessStacks, workers: list[ProcessStacks]) -> Stand:
    stack = loop_stack(process)
    if not stack:
        return Stand(process.pid, process.rank, (), problem=process.problem or "it runs no Python code now")
    for worker in workers:
        worker_stack = loop_stack(worker)
        if worker_stack and not is_idle_worker(worker_stack):
            return Stand(process.pid, process.rank, stack, worker.pid, worker_stack)
    return Stand(process.pid, process.rank, stack)


def _likeness(stand: Stand) -> object:
    """The user's own lines and the call that they end in. Below that, a library that polls moves about."""
    frames = (*stand.stack, *stand.worker_stack)
    return stand.problem, stand.words, tuple((file_name(f.path), f.line) for f in frames if is_own(f))


def merge(stands: Mapping[str, Iterable[Stand]]) -> list[StackGroup]:
    """The odd one is first: the smallest group, of those that do not wait for the others."""
    alike: dict[object, list[tuple[str, Stand]]] = {}
    for node, on_node in stands.items():
        for stand in on_node:
            alike.setdefault(_likeness(stand), []).append((node, stand))
    groups = []
    for found in alike.values():
        found.sort(key=lambda pair: (pair[1].rank or 0, pair[0], pair[1].pid))
        members = tuple(Member(node, stand.pid, stand.rank) for node, stand in found)
        groups.append(StackGroup(members, found[0][1]))
    return sorted(groups, key=_oddness)


def _oddness(group: StackGroup) -> tuple[bool, bool, int, int]:
    stack = group.stand.stack
    waits = may_wait_for_peers(stack) or doing(stack) == Doing.DEVICE_WAIT
    return bool(group.stand.problem), waits, len(group.members), group.members[0].rank or 0


def summarise(groups: Iterable[StackGroup]) -> str:
    """Such as: rank 17 in read, data.py:41; 63 ranks in all_reduce, train.py:88"""
    parts = [group.summary for group in groups]
    if len(parts) > SUMMARY_GROUPS:
        parts[SUMMARY_GROUPS:] = [f"others at {plural(len(parts) - SUMMARY_GROUPS, 'more place')}"]
    return "; ".join(parts)


class StackLine(NamedTuple):
    text: str
    is_heading: bool = False
    is_own: bool = False  # a frame of the user's code


def describe_groups(groups: Iterable[StackGroup], *, full: bool = False) -> list[StackLine]:
    """Each group's members and its stack, innermost first."""
    lines = []
    for group in groups:
        stand = group.stand
        lines.append(StackLine(f"{group.who(most=len(group.members))} ({_places(group)})", is_heading=True))
        if stand.problem:
            lines.append(StackLine(f"  not read: {stand.problem}"))
        if stand.worker_stack:
            lines.append(StackLine(f"  its loader worker {stand.worker_pid}:"))
            lines += _frame_lines(stand.worker_stack, full)
            lines.append(StackLine("  the trainer, which waits for it:"))
        lines += _frame_lines(stand.stack, full)
        lines.append(StackLine(""))
    return lines[:-1]


def _places(group: StackGroup) -> str:
    named = [f"{member.node} pid {member.pid}" for member in group.members[:NAMED_PROCESSES]]
    others = len(group.members) - len(named)
    return ", ".join(named) + (f" and {others} more" if others else "")


def _frame_lines(stack: Stack, full: bool) -> list[StackLine]:
    if not stack:
        return []
    lines = []
    for frame in reversed(stack if full else outline(stack)):
        path = frame.path if is_own(frame) else library_path(frame.path)
        calls = f" → {frame.calls[0]}" if frame is stack[-1] and len(frame.calls) == 1 else ""
        lines.append(StackLine(f"    {frame.function} ({path}:{frame.line}){calls}", is_own=is_own(frame)))
    return lines
