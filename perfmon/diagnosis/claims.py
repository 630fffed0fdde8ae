"""A rule's output, and how claims become steady findings and episodes."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import msgspec

from perfmon.causes import PERIODIC, WARNINGS, Cause
from perfmon.model.snapshot import Finding

SWITCH_SECONDS = 2.5  # a new cause must last this long to replace a named one
SHORT_SECONDS = 15.0
MAX_EPISODES = 2000
UNNAMED = Cause.HOST_STALL

# Seconds lost between two times, by device id or, with no device, by "pid N".
Loss = Callable[[float, float], dict[str, float]]

Key = tuple[str, tuple[str, object]]  # a node and a subject
Group = tuple[str, tuple[str, object], str]  # and a cause


def no_loss(start: float, end: float) -> dict[str, float]:
    return {}


@dataclass(frozen=True)
class Claim:
    node: str
    subject: tuple[str, object]  # what it is about; each subject has one finding at a time
    finding: Finding
    label: str  # its devices, for people
    since: float
    until: float  # how far its readings go
    loss: Loss = no_loss
    dips: tuple[float, ...] = ()  # when recent periodic dips began


@dataclass(eq=False)
class Episode:
    node: str
    finding: Finding  # as it last stood
    label: str
    start: float
    end: float
    lost: dict[str, float] = field(default_factory=dict)
    open: bool = True
    dips: int = 0
    last_dip: float = 0.0

    @property
    def cause(self) -> str:
        return self.finding.cause

    @property
    def lost_seconds(self) -> float:
        return sum(self.lost.values())

    @property
    def period(self) -> float | None:
        return (self.last_dip - self.start) / (self.dips - 1) if self.dips > 1 else None


@dataclass
class _Standing:
    episode: Episode
    counted_until: float
    rival: tuple[str, float] | None = None  # another cause, and since when it has been claimed


class Ledger:
    """Holds each subject's finding steady, and keeps the episodes."""

    def __init__(self) -> None:
        self.episodes: deque[Episode] = deque()
        self._standing: dict[Key, _Standing] = {}
        self._series: dict[Group, Episode] = {}
        self._dropped: dict[tuple[str, str, str], float] = {}

    def update(self, claims: Iterable[Claim], now: float) -> dict[str, list[Finding]]:
        """Take this tick's claims, and return each node's findings, worst first."""
        before, self._standing = self._standing, {}
        claims = list(claims)
        for claim in claims:
            key = (claim.node, claim.subject)
            if standing := before.pop(key, None):
                self._standing[key] = standing
        findings: dict[str, list[Finding]] = {}
        for claim in claims:
            standing = self._settle(claim, now, before)
            findings.setdefault(claim.node, []).append(standing.episode.finding)
        for key, standing in before.items():
            episode = standing.episode
            # Ranks may starve in turn, with a moment between in which none stands out.
            if (
                episode.cause == "straggler"
                and now - episode.end < SWITCH_SECONDS
                and episode.node in findings
            ):
                self._standing[key] = standing
                findings[episode.node].append(episode.finding)
            else:
                self._close(episode, (*key, episode.cause))
        for listed in findings.values():
            listed.sort(key=severity)
        return findings

    def _close(self, episode: Episode, group: Group) -> None:
        """Short episodes of one kind are listed as one, with their period."""
        episode.open = False
        if (
            episode.cause in PERIODIC
            or episode.end - episode.start > SHORT_SECONDS
            or episode not in self.episodes
        ):
            return
        first = self._series.setdefault(group, episode)
        if first is not episode:
            self.episodes.remove(episode)
            first.finding, first.end = episode.finding, episode.end
            first.dips, first.last_dip = max(1, first.dips) + 1, episode.start
            for device, seconds in episode.lost.items():
                first.lost[device] = first.lost.get(device, 0.0) + seconds

    def _settle(self, claim: Claim, now: float, ended: dict[Key, _Standing]) -> _Standing:
        key, cause = (claim.node, claim.subject), claim.finding.cause
        standing = self._standing.get(key)
        if not standing:
            self._withdraw_unnamed(claim, ended)
            standing = self._open(claim, claim.since)
        elif cause not in (standing.episode.cause, *([standing.rival[0]] if standing.rival else [])):
            standing.rival = (cause, now)
        if cause == standing.episode.cause or standing.episode.cause == UNNAMED:
            standing.rival = None
            standing.episode.finding = claim.finding
        elif standing.rival and now - standing.rival[1] >= SWITCH_SECONDS:
            standing.episode.open = False
            standing = self._open(claim, standing.counted_until)
        self._standing[key] = standing
        self._count(standing, claim)
        return standing

    def _withdraw_unnamed(self, claim: Claim, ended: dict[Key, _Standing]) -> None:
        """A stall that has just been explained under another subject is the same episode."""
        for standing in ended.values():
            episode = standing.episode
            own = claim.finding.devices if episode.node == claim.node else ()
            if (
                set(episode.finding.devices).intersection([*own, *claim.finding.waiting_devices])
                and episode.cause == UNNAMED
                and episode.start >= claim.since - 2
                and episode in self.episodes
            ):
                self.episodes.remove(episode)

    def _open(self, claim: Claim, start: float) -> _Standing:
        group = (claim.node, claim.subject, claim.finding.cause)
        episode = self._series.get(group) if claim.finding.cause in PERIODIC else None
        if episode:
            episode.open, start = True, max(start, episode.end)
        else:
            episode = Episode(claim.node, claim.finding, claim.label, start, start)
            self.episodes.append(episode)
            if claim.finding.cause in PERIODIC:
                self._series[group] = episode
            if len(self.episodes) > MAX_EPISODES:
                self._drop_oldest()
        return _Standing(episode, start)

    def _drop_oldest(self) -> None:
        if oldest := next((episode for episode in self.episodes if not episode.open), None):
            self.episodes.remove(oldest)
            self._series = {group: kept for group, kept in self._series.items() if kept is not oldest}
            _add_losses(self._dropped, oldest)

    def _count(self, standing: _Standing, claim: Claim) -> None:
        episode = standing.episode
        if claim.until > standing.counted_until:
            for device, seconds in claim.loss(standing.counted_until, claim.until).items():
                episode.lost[device] = episode.lost.get(device, 0.0) + seconds
            standing.counted_until = episode.end = claim.until
        for start in claim.dips:
            if start > episode.last_dip:
                episode.dips, episode.last_dip = episode.dips + 1, start
        episode.label = claim.label
        episode.finding = msgspec.structs.replace(
            episode.finding,
            lost_seconds=round(episode.lost_seconds, 1) if episode.lost else None,
            duration_seconds=round(episode.end - episode.start, 1),
        )

    def backdate(self, known: Iterable[Episode]) -> None:
        """After a seek, give open episodes the earlier start that a pass over the whole run found."""
        standing = {
            (s.episode.node, s.episode.cause, s.episode.label): s.episode for s in self._standing.values()
        }
        for whole in known:
            part = standing.get((whole.node, whole.cause, whole.label))
            if part and whole.start < part.start < whole.end and not whole.dips:
                missed = (part.start - whole.start) / (whole.end - whole.start)
                part.lost = {key: lost + missed * whole.lost.get(key, 0.0) for key, lost in part.lost.items()}
                part.start = whole.start

    def lost_totals(self) -> dict[tuple[str, str, str], float]:
        """Seconds lost over the whole run, by node, cause and device."""
        totals = dict(self._dropped)
        for episode in self.episodes:
            _add_losses(totals, episode)
        return totals


def _add_losses(totals: dict[tuple[str, str, str], float], episode: Episode) -> None:
    for device, seconds in episode.lost.items():
        key = (episode.node, episode.cause, device)
        totals[key] = totals.get(key, 0.0) + seconds


def severity(finding: Finding) -> tuple[int, int, int]:
    """Sorts the worst first. Losses are compared in coarse steps, so that the order holds still."""
    first = {"straggler": 0, "little-device-work": 1}.get(
        finding.cause, 3 if finding.cause in WARNINGS else 2
    )
    return first, -round((finding.lost_percent or 0) / 15), finding.cause == UNNAMED
