"""Decides when a finding is worth telling, and what is told."""

from collections.abc import Callable
from weakref import WeakKeyDictionary, WeakSet

import msgspec

from perfmon.diagnosis.claims import UNNAMED
from perfmon.diagnosis.episodes import Episode
from perfmon.model.snapshot import JSON_VERSION, Finding, JobView, View
from perfmon.model.views import job_view
from perfmon.moments import iso_time
from perfmon.monitor import Monitor
from perfmon.unattended.by_job import NO_JOB

NAMING_SECONDS = 6.0  # a stall is seen a few seconds before its cause, and it is told only once


class Alert(View, frozen=True, kw_only=True):
    """What the command reads."""

    version: int = JSON_VERSION
    time: str
    node: str
    simulated: bool
    job: JobView | None
    finding: Finding

    def as_line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class Alerts:
    """Gives `send` an alert for each episode that has lasted for `after` seconds."""

    def __init__(self, after: float, send: Callable[[Alert], None]) -> None:
        self._after = after
        self._send = send
        self._first_seen: WeakKeyDictionary[Episode, float] = WeakKeyDictionary()
        self._sent: WeakSet[Episode] = WeakSet()

    def check(self, monitor: Monitor) -> None:
        """Call after each of the monitor's ticks."""
        for episode in monitor.ledger.standing:
            if episode not in self._sent and self._is_due(episode, monitor.now):
                self._sent.add(episode)
                self._send(_alert(episode, monitor))

    def _is_due(self, episode: Episode, now: float) -> bool:
        first_seen = self._first_seen.setdefault(episode, now)
        if episode.cause == UNNAMED and now - first_seen < NAMING_SECONDS:
            return False
        return now - episode.start >= self._after


def _alert(episode: Episode, monitor: Monitor) -> Alert:
    node = monitor.node(episode.node)
    job = job_view(node)
    return Alert(
        time=iso_time(monitor.wall),
        node=node.name,
        simulated=node.devices.simulated,
        job=job if job and job.id != NO_JOB else None,
        finding=episode.finding,
    )
