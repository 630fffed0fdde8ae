"""Turns each tick's claims into findings that hold steady, and keeps their history."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from perfmon.causes import PERIODIC, Cause
from perfmon.diagnosis.claims import UNNAMED, Claim, Subject, severity
from perfmon.model.profile import Times
from perfmon.model.snapshot import Finding

SWITCH_SECONDS = 2.5  # a new cause must last this long to replace a named one
SHORT_SECONDS = 15.0  # episodes up to this long are listed as one when they recur
# A second episode or dip is "the same again" only this soon. Later ones may be late by the factor.
FIRST_GAP_SECONDS = 600.0
LATE_FACTOR = 3.0
ONSET_SLACK_SECONDS = 2.0  # two rules may date the same onset this far apart
MAX_EPISODES = 2000


@dataclass(eq=False)
class Episode:
    node: str
    finding: Finding  # as it last stood
    label: str
    start: float
    end: float
    lost: dict[str, float] = field(default_factory=dict)  # seconds, by device
    open: bool = True
    dips: int = 0
    last_dip: float = 0.0
    lost_busy: dict[str, float] = field(default_factory=dict)  # the part of `lost` that read busy
    stacks: Times = field(default_factory=dict)  # of what was blamed, where they could be read

    @property
    def cause(self) -> Cause:
        return self.finding.cause

    @property
    def lost_seconds(self) -> float:
        return sum(self.lost.values())

    @property
    def period(self) -> float | None:
        return (self.last_dip - self.start) / (self.dips - 1) if self.dips > 1 else None

    def recurs_at(self, time: float) -> bool:
        """Whether something of its kind that starts then is the next of a series."""
        longest_gap = max(FIRST_GAP_SECONDS, LATE_FACTOR * (self.period or 0.0))
        return time - self.end <= longest_gap


class LossKey(NamedTuple):
    node: str
    cause: Cause
    device: str


class _Place(msgspec.Struct, frozen=True):
    node: str
    subject: Subject


class _Series(NamedTuple):
    place: _Place
    cause: Cause


@dataclass
class _Standing:
    episode: Episode
    counted_until: float
    next_cause: Cause | None = None  # another one that is being claimed
    next_since: float = 0.0


class EpisodeLog:
    def __init__(self) -> None:
        self.episodes: deque[Episode] = deque()
        self._standing: dict[_Place, _Standing] = {}
        self._series: dict[_Series, Episode] = {}
        self._hung_until: dict[tuple[str, str], float] = {}  # by node and device
        self._dropped: dict[LossKey, float] = {}
        self._dropped_busy: dict[LossKey, float] = {}

    @property
    def standing(self) -> list[Episode]:
        return [standing.episode for standing in self._standing.values()]

    def update(self, claims: Iterable[Claim], now: float) -> dict[str, list[Finding]]:
        """Take this tick's claims, and return each node's findings, worst first."""
        claims = list(claims)
        if not claims and not self._standing:
            return {}
        claimed = {_Place(claim.node, claim.subject) for claim in claims}
        ended = {place: self._standing.pop(place) for place in list(self._standing) if place not in claimed}
        findings: dict[str, list[Finding]] = {}
        for claim in claims:
            standing = self._settle(claim, now, ended)
            findings.setdefault(claim.node, []).append(standing.episode.finding)
        for place, standing in ended.items():
            episode = standing.episode
            if episode.node in findings and self._may_resume(episode, findings[episode.node], now):
                self._standing[place] = standing
                findings[episode.node].append(episode.finding)
            else:
                self._close(episode, _Series(place, episode.cause))
        if len(self.episodes) > MAX_EPISODES:
            self._drop_oldest()
        for listed in findings.values():
            listed.sort(key=severity)
        return findings

    def _may_resume(self, episode: Episode, findings: list[Finding], now: float) -> bool:
        """Ranks may starve in turn, with a moment between in which none stands out."""
        if any(
            finding.cause in (Cause.HANG, Cause.STRAGGLER) or finding.waiting_devices for finding in findings
        ):
            return False
        return episode.cause == Cause.STRAGGLER and now - episode.end < SWITCH_SECONDS

    def _close(self, episode: Episode, series: _Series) -> None:
        """Short episodes of one kind are listed as one, with their period."""
        episode.open = False
        is_short = episode.end - episode.start <= SHORT_SECONDS
        if episode.cause in PERIODIC or not is_short or episode not in self.episodes:
            return
        first = self._series.get(series)
        if first is None or not first.recurs_at(episode.start):
            self._series[series] = episode
            return
        self.episodes.remove(episode)
        first.finding = episode.finding
        first.end = episode.end
        first.dips = max(1, first.dips) + 1
        first.last_dip = episode.start
        _add_to(first.lost, episode.lost)
        _add_to(first.lost_busy, episode.lost_busy)

    def _settle(self, claim: Claim, now: float, ended: Mapping[_Place, _Standing]) -> _Standing:
        place, cause = _Place(claim.node, claim.subject), claim.finding.cause
        standing = self._standing.get(place)
        if not standing:
            self._withdraw_explained(claim, ended)
            standing = self._open(claim, self._after_hangs(claim))
        if standing.episode.cause in (cause, UNNAMED):
            standing.next_cause = None
            standing.episode.finding = claim.finding
        elif cause != standing.next_cause:
            standing.next_cause = cause
            standing.next_since = now
        elif now - standing.next_since >= SWITCH_SECONDS:
            standing.episode.open = False
            standing = self._open(claim, standing.counted_until)
        self._standing[place] = standing
        _count(standing, claim)
        if cause == Cause.HANG:
            self._hung_until |= {(claim.node, device): claim.until for device in standing.episode.lost}
        return standing

    def _after_hangs(self, claim: Claim) -> float:
        """A stall that outlasts a hang must not count the hang's time again."""
        if not self._hung_until:
            return claim.since
        ends = (self._hung_until.get((claim.node, device), 0.0) for device in claim.finding.devices)
        return max(claim.since, max(ends, default=0.0))

    def _withdraw_explained(self, claim: Claim, ended: Mapping[_Place, _Standing]) -> None:
        """A stall that has just been explained under another subject is the same episode."""
        waiting = frozenset(claim.finding.waiting_devices)
        for standing in ended.values():
            episode = standing.episode
            if _explains(claim, waiting, episode) and episode in self.episodes:
                self.episodes.remove(episode)

    def _open(self, claim: Claim, start: float) -> _Standing:
        series = _Series(_Place(claim.node, claim.subject), claim.finding.cause)
        is_periodic = claim.finding.cause in PERIODIC
        episode = self._series.get(series) if is_periodic else None
        if episode:  # its own rule has seen that it is the same thing again, however long the period
            episode.open = True
            return _Standing(episode, max(start, episode.end))
        episode = Episode(claim.node, claim.finding, claim.label, start, start)
        self.episodes.append(episode)
        if is_periodic:
            self._series[series] = episode
        return _Standing(episode, start)

    def _drop_oldest(self) -> None:
        closed = [episode for episode in self.episodes if not episode.open]
        dropped = closed[: len(self.episodes) - MAX_EPISODES]
        gone = set(dropped)
        self._series = {series: kept for series, kept in self._series.items() if kept not in gone}
        for oldest in dropped:
            self.episodes.remove(oldest)
            _add_losses(self._dropped, oldest, oldest.lost)
            _add_losses(self._dropped_busy, oldest, oldest.lost_busy)

    def backdate(self, known: Iterable[Episode]) -> None:
        """After a seek, give open episodes the earlier start that a pass over the whole run found."""
        episodes = [standing.episode for standing in self._standing.values()]
        standing = {(episode.node, episode.cause, episode.label): episode for episode in episodes}
        for whole in known:
            part = standing.get((whole.node, whole.cause, whole.label))
            if not part or whole.dips or not whole.start < part.start < whole.end:
                continue
            missed = (part.start - whole.start) / (whole.end - whole.start)
            for device in part.lost:
                part.lost[device] += missed * whole.lost.get(device, 0.0)
            part.start = whole.start

    def lost_totals(self) -> dict[LossKey, float]:
        """Seconds lost over the whole run."""
        totals = dict(self._dropped)
        for episode in self.episodes:
            _add_losses(totals, episode, episode.lost)
        return totals

    def lost_busy_totals(self) -> dict[LossKey, float]:
        """The part of `lost_totals` in which the device read busy."""
        totals = dict(self._dropped_busy)
        for episode in self.episodes:
            _add_losses(totals, episode, episode.lost_busy)
        return totals


def _explains(claim: Claim, waiting: frozenset[str], episode: Episode) -> bool:
    is_vague = episode.cause == UNNAMED or claim.finding.cause == Cause.HANG
    if not is_vague or episode.start < claim.since - ONSET_SLACK_SECONDS:
        return False
    if not episode.finding.devices:  # it was told from the processes alone
        return episode.node == claim.node and not set(claim.finding.pids).isdisjoint(episode.finding.pids)
    if not waiting.isdisjoint(episode.finding.devices):
        return True
    return episode.node == claim.node and not set(claim.finding.devices).isdisjoint(episode.finding.devices)


def _count(standing: _Standing, claim: Claim) -> None:
    episode = standing.episode
    if claim.until > standing.counted_until:
        _add_to(episode.lost, claim.loss(standing.counted_until, claim.until))
        _add_to(episode.lost_busy, claim.busy_loss(standing.counted_until, claim.until))
        standing.counted_until = episode.end = claim.until
    for start in claim.dips:
        if start > episode.last_dip:
            episode.dips += 1
            episode.last_dip = start
    episode.label = claim.label
    episode.finding = msgspec.structs.replace(
        episode.finding,
        lost_seconds=round(episode.lost_seconds, 1) if episode.lost else None,
        duration_seconds=round(episode.end - episode.start, 1),
    )


def _add_to(totals: dict[str, float], more: Mapping[str, float]) -> None:
    for device, seconds in more.items():
        totals[device] = totals.get(device, 0.0) + seconds


def _add_losses(totals: dict[LossKey, float], episode: Episode, lost: Mapping[str, float]) -> None:
    for device, seconds in lost.items():
        key = LossKey(episode.node, episode.cause, device)
        totals[key] = totals.get(key, 0.0) + seconds
