"""Decides whose stacks are worth reading, and when.

A recorder or an agent has no diagnosis to ask, so this goes by the raw readings. It errs on the side of
a finding: the model attaches stacks only to what the rules have found.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

LOSS_WINDOW_SECONDS = 10.0
LOSS_SHARE = 0.09  # just under the mildest loss that is given a cause
STILL_SHARE = 0.95
STILL_SECONDS = 8.0  # so that the stacks are there by the time that a hang is named
START_UP_SECONDS = 30.0  # a device that has not worked yet is left alone for this long
# Bursts follow each other until they have seen this much lost time and, if it comes in dips, one whole dip.
ENOUGH_LOSS_SECONDS, MOST_BURSTS = 1.5, 5
MOST_TRAINERS = 4  # in one burst
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 15.0, 60.0  # before looking again at the same trouble
FORGET_SECONDS = 120.0


@dataclass(frozen=True)
class Signs:
    """What one round shows of one probed trainer."""

    lost: float  # its device's idle share or, with no device to go by, its wait for the loader
    may_hang: bool  # it takes no step, and is not at rest
    at_rest: bool  # it waits for a request or a keyboard


_CALM = Signs(0.0, may_hang=False, at_rest=False)  # of a trainer that is not probed


class _Loss(NamedTuple):
    time: float
    seconds: float
    share: float


class _Trouble:
    def __init__(self, now: float) -> None:
        self.first_seen = now
        self.has_worked = False
        self.losses: deque[_Loss] = deque()
        self.is_losing = False
        self.still_since: float | None = None
        self.profiled_at: float | None = None
        self.bursts = 0  # in the series that is under way
        self.seen_loss = 0.0
        self.awaits_whole_dip = False
        self._calm_at: float | None = None
        self._series_began = 0.0
        self._dip_began_in_series = False

    def begin_series(self, now: float) -> None:
        self.bursts = 0
        self.seen_loss = 0.0
        self._series_began = now
        self._dip_began_in_series = False
        # With no calm round lately, the loss is steady. On arrival, a wholly idle round may be a dip.
        was_calm = self._calm_at is not None and now - self._calm_at <= LOSS_WINDOW_SECONDS
        is_new = now - self.first_seen <= LOSS_WINDOW_SECONDS
        self.awaits_whole_dip = was_calm or (is_new and self.losses[-1].share >= STILL_SHARE)

    def _follow_dips(self, now: float, share: float) -> None:
        if share < LOSS_SHARE:
            self._calm_at = now
            if self._dip_began_in_series:
                self.awaits_whole_dip = False
        elif self._calm_at is not None and self._calm_at > self._series_began:
            self._dip_began_in_series = True

    def add(self, now: float, seconds: float, signs: Signs) -> None:
        counts = self.has_worked or now - self.first_seen > START_UP_SECONDS
        lost = signs.lost * seconds if counts and not signs.at_rest else 0.0
        self.has_worked |= signs.lost < STILL_SHARE
        self.losses.append(_Loss(now, lost, lost / seconds))
        self._follow_dips(now, signs.lost)
        while self.losses[0].time <= now - LOSS_WINDOW_SECONDS:
            self.losses.popleft()
        lately = sum(loss.seconds for loss in self.losses)
        self.is_losing = lost >= LOSS_SHARE * seconds and lately >= LOSS_SHARE * LOSS_WINDOW_SECONDS
        self.seen_loss += lost
        if not signs.may_hang:
            self.still_since = None
        elif self.still_since is None:
            self.still_since = now

    @property
    def wants_more(self) -> bool:
        is_short = self.awaits_whole_dip or self.seen_loss < ENOUGH_LOSS_SECONDS
        return 0 < self.bursts < MOST_BURSTS and is_short


class _BackOff:
    def __init__(self) -> None:
        self._due = 0.0
        self._wait = FIRST_WAIT_SECONDS

    def is_due(self, now: float) -> bool:
        return now >= self._due

    def note_use(self, now: float) -> None:
        if now > self._due + FORGET_SECONDS:
            self._wait = FIRST_WAIT_SECONDS
        self._due = now + self._wait
        self._wait = min(2 * self._wait, LONGEST_WAIT_SECONDS)


class Trigger:
    def __init__(self) -> None:
        self._troubles: dict[int, _Trouble] = {}
        self._profiles = _BackOff()
        self._dumps = _BackOff()
        self._dumped_at = 0.0

    @property
    def is_calm(self) -> bool:
        return not any(t.is_losing or t.still_since or t.wants_more for t in self._troubles.values())

    def follow(self, now: float, at_work: Mapping[int, bool]) -> None:
        """Take the node's trainers, and whether each one's device is at work."""
        self._troubles = {pid: self._troubles.get(pid) or _Trouble(now) for pid in at_work}
        for pid, trouble in self._troubles.items():
            trouble.has_worked |= at_work[pid]

    def add(self, now: float, seconds: float, probed: Mapping[int, Signs]) -> None:
        for pid, trouble in self._troubles.items():
            if pid in probed or trouble.losses:
                trouble.add(now, seconds, probed.get(pid, _CALM))

    def take_dump(self, now: float) -> bool:
        """Whether to dump every rank's stack now."""
        since = [t.still_since for t in self._troubles.values() if t.still_since is not None]
        ripe_at = [time + STILL_SECONDS for time in since if now >= time + STILL_SECONDS]
        if not ripe_at:
            return False
        if min(ripe_at) > self._dumped_at or max(ripe_at) > self._dumped_at + STILL_SECONDS:
            self._dumps = _BackOff()  # one has stopped that the last dump did not catch standing
        if not self._dumps.is_due(now):
            return False
        self._dumped_at = now
        self._dumps.note_use(now)
        return True

    def take_burst(self, now: float) -> list[int]:
        """The trainers to profile now. New trouble comes at once; old trouble takes turns, one at a time."""
        troubles = self._troubles
        going_on = [pid for pid, trouble in troubles.items() if trouble.wants_more]
        losing = [pid for pid, trouble in troubles.items() if trouble.is_losing and pid not in going_on]
        new = [pid for pid in losing if troubles[pid].profiled_at is None]
        chosen = [*new, *going_on][:MOST_TRAINERS]
        if new:
            self._profiles = _BackOff()
            self._profiles.note_use(now)
        elif not chosen and losing and self._profiles.is_due(now):
            chosen = [min(losing, key=lambda pid: troubles[pid].profiled_at or 0.0)]
            self._profiles.note_use(now)
        for pid in chosen:
            trouble = troubles[pid]
            if not trouble.wants_more:
                trouble.begin_series(now)
            trouble.bursts += 1
            trouble.profiled_at = now
        return chosen
