"""Follows one trainer and its devices from tick to tick, and says what holds them up."""

from collections.abc import Sequence

from perfmon.diagnosis.claims import UNNAMED, Claim, Subject, Topic
from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.rest import excuse, is_overdue
from perfmon.diagnosis.rules.loader import RULES, host_stall
from perfmon.diagnosis.rules.pauses import Pauses, pause_finding
from perfmon.diagnosis.stall import STEADY_SHARE, StallWatch
from perfmon.model.devices import name_devices
from perfmon.model.loader import ProbeInterval
from perfmon.model.node import NodeState
from perfmon.model.snapshot import Finding
from perfmon.model.trainer import Trainer

EVIDENCE_SECONDS = 8.0
LEAST_LOOK_SECONDS = 1.8
LEAST_IDLE_SECONDS = 0.6
SETTLED_SECONDS, SETTLED_REFRESH_SECONDS = 12.0, 2.5  # a long-standing verdict is reconsidered less often
WAIT_SHARE, CALM_WAIT_SHARE = 0.35, 0.2  # with no device to judge by


class TrainerWatch:
    def __init__(self, key: object) -> None:
        self.key = key
        self.state = "working"  # or compiling, resting
        self._pauses = Pauses()
        self._noticed: float | None = None
        self._last: tuple[float, Finding] | None = None
        self._waiting_since: float | None = None

    def claims(
        self, node: NodeState, trainer: Trainer | None, watches: Sequence[StallWatch], rivals: int
    ) -> list[Claim]:
        if not watches:
            return self._without_device(node, trainer, rivals) if trainer else []
        claims = []
        if trainer:
            self._pauses.update(trainer, watches[0])
            if watches[0].warm and self._pauses.is_current(watches[0].device.activity):
                claims.append(self._pause_claim(node, trainer, watches))
        stalled = [watch for watch in watches if watch.since is not None]
        if not stalled and trainer and not watches[0].warm and is_overdue(node, trainer, watches[0]):
            stalled = list(watches)
        if not stalled:
            self.state, self._noticed, self._last = "working", None, None
        elif (lost := self._unexplained_share(stalled[0], bool(claims))) is not None:
            claims += self._stall_claim(node, trainer, stalled, lost, rivals)
        return claims

    def _pause_claim(self, node: NodeState, trainer: Trainer, watches: Sequence[StallWatch]) -> Claim:
        devices = [watch.device for watch in watches if watch.warm]
        activity, series = devices[0].activity, self._pauses.series()
        rhythm = self._pauses.rhythm(activity)
        if rhythm and (rhythm[1] >= 0.05 or not series[-1].dip.open):
            lost = rhythm[1]
        else:
            lost = activity.idle_share(min(series[-1].dip.start, activity.end - 10), activity.end) or 0.0
        stall = Stall(node, trainer, devices, lost, one_pause=False)
        return Claim(
            node.name,
            Subject(Topic.PAUSES, self.key),
            pause_finding(stall, self._pauses, rhythm[0] if rhythm else None),
            name_devices(devices),
            series[0].dip.start,
            activity.end,
            lambda start, end: {d.id: self._pauses.seconds_between(d.activity, start, end) for d in devices},
            tuple(pause.dip.start for pause in series),
        )

    def _unexplained_share(self, watch: StallWatch, has_pauses: bool) -> float | None:
        """The idle share, or None if checkpoints and restarts account for the stall."""
        if not has_pauses:
            return watch.lost_share()
        activity = watch.device.activity
        # Dips from before the first close look could not have been explained.
        start = max(activity.end - 12, self._pauses.known[0].dip.start)
        known, idle = activity.between(start, activity.end)
        explained = self._pauses.seconds_between(activity, start, activity.end)
        rest = known - explained
        return (
            (idle - explained) / known
            if rest >= 2 and idle - explained >= 1.25 * STEADY_SHARE * rest
            else None
        )

    def _stall_claim(
        self,
        node: NodeState,
        trainer: Trainer | None,
        stalled: Sequence[StallWatch],
        lost: float,
        rivals: int,
    ) -> list[Claim]:
        now, watch = node.now, stalled[0]
        self._noticed = self._noticed or now
        since = min(w.since or self._noticed - node.interval for w in stalled)
        devices = [each.device for each in stalled]
        settled = (
            self._last
            and now - self._noticed > SETTLED_SECONDS
            and len(self._last[1].devices) == len(devices)
        )
        if not (self._last and settled and now - self._last[0] < SETTLED_REFRESH_SECONDS):
            if len(stalled) > 1 and not self._pauses.known:
                lost = sum(each.lost_share() for each in stalled) / len(stalled)
            stall = Stall(node, trainer, devices, lost, watch.is_one_pause() or not watch.warm)
            finding = self._explain(stall, watch, since, rivals)
            self._last = (now, finding) if finding else None
        if not self._last:
            return []

        def loss(start: float, end: float) -> dict[str, float]:
            explained = self._pauses.seconds_between(watch.device.activity, start, end)
            return {d.id: max(0.0, d.activity.idle_seconds(start, end) - explained) for d in devices}

        until = watch.device.activity.end
        return [
            Claim(
                node.name,
                Subject(Topic.STALL, self.key),
                self._last[1],
                name_devices(devices),
                since,
                until,
                loss,
            )
        ]

    def _explain(self, stall: Stall, watch: StallWatch, since: float, rivals: int) -> Finding | None:
        node, trainer = stall.node, stall.trainer
        case = _gather(stall, trainer, watch, since, rivals) if trainer else None
        self.state = excuse(stall, case) or "working"
        if self.state != "working":
            return None
        waited = node.now - (self._noticed or 0.0)
        if trainer and not case and waited < 0.9 * node.interval:
            return None  # one look first: it may be a notebook at rest
        enough = (
            case and case.overall.seconds >= LEAST_LOOK_SECONDS and case.during.seconds >= LEAST_IDLE_SECONDS
        )
        if case and enough and not case.trainer.denied:
            for rule in RULES:
                if finding := rule(case):
                    return finding
        elif self._last and self._last[1].cause != UNNAMED and not (trainer and trainer.denied):
            return self._last[1]
        return host_stall(stall, case, looking=not enough)

    def _without_device(self, node: NodeState, trainer: Trainer, rivals: int) -> list[Claim]:
        loader = trainer.loader(node.now - 5)
        family = trainer.family
        started = max(trainer.worker_births, default=node.now)
        ready = loader and family.workers and loader.seconds >= 2.8 and not trainer.denied
        least = WAIT_SHARE if self._waiting_since is None else CALM_WAIT_SHARE
        if (
            not loader
            or not ready
            or loader.wait < least
            or (self._waiting_since is None and node.now - started < 6)
        ):
            self._waiting_since = None
            return []
        # With no steps to be seen, a trainer that does nothing at all may simply be at rest.
        stall = Stall(node, trainer, (), loader.wait, one_pause=loader.running < 0.002)
        case = Case(stall, trainer, loader, loader, loader.wait, rivals)
        finding = next(filter(None, (rule(case) for rule in RULES)), None)
        if not finding:
            return []
        self._waiting_since = self._waiting_since or node.now - loader.seconds
        return [
            Claim(
                node.name,
                Subject(Topic.STALL, self.key),
                finding,
                f"process {trainer.pid}",
                self._waiting_since,
                node.now,
                lambda start, end: {f"pid {trainer.pid}": stall.lost * (end - start)},
            )
        ]


def _gather(stall: Stall, trainer: Trainer, watch: StallWatch, since: float, rivals: int) -> Case | None:
    activity = watch.device.activity
    start = max(since + 0.5, stall.node.now - max(EVIDENCE_SECONDS, 1.5 * watch.window))
    idle = {m.end: activity.idle_share(m.start, m.end) or 0.0 for m in trainer.intervals if m.end > start}

    def idleness(moment: ProbeInterval) -> float:
        return idle[moment.end]

    during, overall = trainer.loader(start, idleness), trainer.loader(start)
    if not during or not overall:
        return None
    weighted_idle = sum(share * share for share in idle.values()) / sum(idle.values())
    return Case(stall, trainer, during, overall, weighted_idle, rivals)
