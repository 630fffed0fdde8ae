"""The stacks that were lately read on one node."""

from collections import deque
from collections.abc import Mapping

from perfmon.model.code import loop_library
from perfmon.model.rank_stacks import Stand, stands_of
from perfmon.model.stacks import Burst, loop_stack
from perfmon.model.trainer import Trainer
from perfmon.samples.stacks import Profiles, StackDumps

KEPT_BURSTS = 8
FRESH_SECONDS = 75.0  # the dumps of a hung job are up to a minute apart


class NodeStacks:
    def __init__(self) -> None:
        self.bursts: deque[Burst] = deque(maxlen=KEPT_BURSTS)
        self.dumped_at: float | None = None
        self._stands: dict[int, Stand] = {}

    def add(self, time: float, reading: Profiles | StackDumps, trainers: Mapping[int, Trainer]) -> None:
        if isinstance(reading, Profiles):
            self.bursts.append(Burst(time, reading))
        else:
            self.dumped_at = time
            self._stands = stands_of(reading)
        for process in reading.processes:
            trainer = trainers.get(process.pid)
            stack = loop_stack(process) if trainer else ()
            if trainer and stack:
                trainer.see_loop(loop_library(stack))

    def stands(self, now: float) -> dict[int, Stand]:
        """Where each rank was at the last dump, by its PID."""
        is_fresh = self.dumped_at is not None and now - self.dumped_at <= FRESH_SECONDS
        return self._stands if is_fresh else {}
