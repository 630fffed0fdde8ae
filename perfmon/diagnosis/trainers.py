"""Follows one trainer and its devices from tick to tick, and says what holds them up."""

from collections.abc import Callable, Hashable, Sequence

from perfmon.diagnosis.claims import UNNAMED, Claim, Subject, Topic
from perfmon.diagnosis.evidence import Case, Stall
from perfmon.diagnosis.rest import idle_by_design, is_overdue, state_before_work
from perfmon.diagnosis.rules.hang_unmeasured import UnmeasuredHang
from perfmon.diagnosis.rules.loader import slow_storage, too_few_cores, too_few_workers, workers_blocked
from perfmon.diagnosis.rules.main_process import constant_saving, host_stall, main_process, no_workers
from perfmon.diagnosis.rules.pauses import WORTH_TELLING_SHARE, Pauses, pause_finding
from perfmon.diagnosis.rules.threads import loader_threads
from perfmon.diagnosis.stall import LOSS_WINDOW, MILD_WINDOW, STEADY_SHARE, StallWatch
from perfmon.model.devices import name_devices
from perfmon.model.node import NodeState
from perfmon.model.snapshot import DeviceState, Finding
from perfmon.model.trainer import Trainer

# The first that answers names the cause of a trainer's stall.
RULES: tuple[Callable[[Case], Finding | None], ...] = (
    slow_storage,
    loader_threads,
    too_few_cores,
    too_few_workers,
    workers_blocked,
    constant_saving,
    no_workers,
    main_process,
)

EVIDENCE_SECONDS = 8.0
ONSET_SECONDS = 0.5  # of a stall, in which the loader's queue is still draining
# Of probes, before a cause is named: in all, while the device idled, and for a mild loss.
LEAST_LOOK_SECONDS, LEAST_IDLE_SECONDS, LEAST_MILD_SECONDS = 1.8, 0.6, 3.5
SETTLED_SECONDS, SETTLED_REFRESH_SECONDS = 12.0, 2.5  # a long-standing verdict is reconsidered less often
OLD_SECONDS, OLD_REFRESH_SECONDS, UNCHANGED_PERCENT = 60.0, 10.0, 5.0  # and less still, while its loss holds
# Beside explained pauses, the rest of the time must be clearly stalled to be a finding of its own.
REST_WINDOW, LEAST_REST_SECONDS, REST_SHARE = 12.0, 2.0, 1.25 * STEADY_SHARE
# With no device to judge by: the loop's waiting share that begins and ends a stall, and over how long.
WAIT_SHARE, CALM_WAIT_SHARE, WAIT_WINDOW, LEAST_WAIT_SECONDS = 0.35, 0.2, 5.0, 2.8
WORKER_START_SECONDS = 6.0
NO_WORK_CORES = 0.002


def first_answer(case: Case) -> Finding | None:
    return next(filter(None, (rule(case) for rule in RULES)), None)


class TrainerWatch:
    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.state = DeviceState.WORKING  # of its devices that are not at work, and not stalled
        self._pauses = Pauses()
        self._hang = UnmeasuredHang()
        self._noticed: float | None = None
        self._finding: Finding | None = None
        self._found_at = 0.0
        self._waiting_since: float | None = None

    def claims(
        self, node: NodeState, trainer: Trainer | None, watches: Sequence[StallWatch], rivals: int
    ) -> list[Claim]:
        if not watches:
            return self._without_device(node, trainer, rivals) if trainer else []
        first = watches[0]
        has_dipped = first.device.activity.dips or self._pauses.known
        pauses = self._pause_claims(node, trainer, watches) if trainer and first.warm and has_dipped else []
        stalled = [watch for watch in watches if watch.since is not None]
        if not first.warm and trainer and is_overdue(node, trainer, first):
            stalled = list(watches)
        elif not stalled and trainer and not pauses:
            stalled = [watch for watch in watches if watch.mild_since is not None]
        if not stalled:
            self.state = DeviceState.WORKING if first.warm else state_before_work(node, trainer, first)
            self._noticed = self._finding = None
            return pauses
        lost = self._beside_pauses(stalled[0]) if pauses else stalled[0].lost_share()
        if lost is None:
            return pauses
        return pauses + self._stall_claims(node, trainer, stalled, lost, rivals)

    def _pause_claims(self, node: NodeState, trainer: Trainer, watches: Sequence[StallWatch]) -> list[Claim]:
        pauses, activity = self._pauses, watches[0].device.activity
        pauses.update(trainer, watches[0], node)
        if not pauses.is_current(activity):
            return []
        devices = [watch.device for watch in watches if watch.warm]
        series, rhythm = pauses.series(), pauses.rhythm(activity)
        latest = series[-1].dip
        if rhythm and (rhythm.share >= WORTH_TELLING_SHARE or not latest.open):
            lost = rhythm.share
        else:
            lost = activity.idle_share(min(latest.start, activity.end - LOSS_WINDOW), activity.end) or 0.0
        stall = Stall(node, trainer, devices, lost, one_pause=False)

        def loss(start: float, end: float) -> dict[str, float]:
            return {device.id: pauses.seconds_between(device.activity, start, end) for device in devices}

        claim = Claim(
            node=node.name,
            subject=Subject(Topic.PAUSES, self.key),
            finding=pause_finding(stall, pauses, rhythm.period if rhythm else None),
            label=name_devices(devices),
            since=series[0].dip.start,
            until=activity.end,
            loss=loss,
            dips=tuple(pause.dip.start for pause in series),
        )
        return [claim]

    def _beside_pauses(self, watch: StallWatch) -> float | None:
        """The idle share that the explained pauses leave, or None if they account for the stall."""
        activity = watch.device.activity
        # Dips from before the first probe could not have been explained.
        start = max(activity.end - REST_WINDOW, self._pauses.known[0].dip.start)
        known, idle = activity.between(start, activity.end)
        explained = self._pauses.seconds_between(activity, start, activity.end)
        rest = known - explained
        if rest < LEAST_REST_SECONDS or idle - explained < REST_SHARE * rest:
            return None
        return (idle - explained) / known

    def _stall_claims(
        self,
        node: NodeState,
        trainer: Trainer | None,
        stalled: Sequence[StallWatch],
        lost: float,
        rivals: int,
    ) -> list[Claim]:
        watch = stalled[0]
        noticed = self._noticed = self._noticed or node.now
        since = min(each.since or each.mild_since or noticed - node.interval for each in stalled)
        devices = [each.device for each in stalled]
        is_mild = watch.warm and watch.since is None
        if not self._is_settled(node.now, len(devices), lost, is_mild):
            if len(stalled) > 1 and not self._pauses.known:
                lost = sum(each.lost_share() for each in stalled) / len(stalled)
            one_pause = not is_mild and (watch.is_one_pause() or not watch.warm)
            stall = Stall(node, trainer, devices, lost, one_pause, is_mild)
            self._finding = self._explain(stall, watch, since, rivals)
            self._found_at = node.now
        if not self._finding:
            return []

        def loss(start: float, end: float) -> dict[str, float]:
            explained = self._pauses.seconds_between(watch.device.activity, start, end)
            return {each.id: max(0.0, each.activity.idle_seconds(start, end) - explained) for each in devices}

        subject, until = Subject(Topic.STALL, self.key), watch.device.activity.end
        return [Claim(node.name, subject, self._finding, name_devices(devices), since, until, loss)]

    def _is_settled(self, now: float, devices: int, lost: float, is_mild: bool) -> bool:
        finding = self._finding
        if not finding or len(finding.devices) != devices or finding.mild != is_mild:
            return False
        age, since_found = now - (self._noticed or now), now - self._found_at
        is_unchanged = abs(100 * lost - (finding.lost_percent or 0.0)) < UNCHANGED_PERCENT
        if age > OLD_SECONDS and is_unchanged:
            return since_found < OLD_REFRESH_SECONDS
        return age > SETTLED_SECONDS and since_found < SETTLED_REFRESH_SECONDS

    def _explain(self, stall: Stall, watch: StallWatch, since: float, rivals: int) -> Finding | None:
        node, trainer = stall.node, stall.trainer
        case = _gather(stall, trainer, watch, since, rivals) if trainer else None
        self.state = idle_by_design(stall, case) or DeviceState.WORKING
        if self.state != DeviceState.WORKING:
            return None
        if trainer and not case and node.now - (self._noticed or 0.0) < 0.9 * node.interval:
            return None  # one look first: it may be a notebook at rest
        may_look = not (trainer and trainer.denied)
        has_looked = case is not None and _is_enough(case)
        finding = first_answer(case) if case and has_looked and may_look else None
        if finding:
            return finding
        earlier = self._finding if self._finding and self._finding.cause != UNNAMED else None
        if stall.mild:  # too small to be worth a finding that names no cause
            return earlier if earlier and earlier.mild else None
        if earlier and may_look and not has_looked:
            return earlier
        return host_stall(stall, case, looking=not has_looked)

    def _without_device(self, node: NodeState, trainer: Trainer, rivals: int) -> list[Claim]:
        if hang := self._hang.claim(node, trainer):
            return [hang]
        loader = trainer.loader(node.now - WAIT_WINDOW)
        if not loader or not self._waits_for_data(node, trainer, loader.wait, loader.seconds):
            self._waiting_since = None
            return []
        # With no steps to be seen, a trainer that does nothing at all may simply be at rest.
        stall = Stall(node, trainer, (), loader.wait, one_pause=loader.running < NO_WORK_CORES)
        finding = first_answer(Case(stall, trainer, loader, loader, loader.wait, rivals))
        if not finding:
            return []
        since = self._waiting_since = self._waiting_since or node.now - loader.seconds

        def loss(start: float, end: float) -> dict[str, float]:
            return {f"pid {trainer.pid}": stall.lost * (end - start)}

        subject = Subject(Topic.STALL, self.key)
        return [Claim(node.name, subject, finding, f"process {trainer.pid}", since, node.now, loss)]

    def _waits_for_data(self, node: NodeState, trainer: Trainer, wait: float, seconds: float) -> bool:
        if trainer.denied or not trainer.family.workers or seconds < LEAST_WAIT_SECONDS:
            return False
        if self._waiting_since is not None:
            return wait >= CALM_WAIT_SHARE
        started = max(trainer.worker_births, default=node.now)
        return wait >= WAIT_SHARE and node.now - started >= WORKER_START_SECONDS


def _is_enough(case: Case) -> bool:
    if case.stall.mild:
        return case.overall.seconds >= LEAST_MILD_SECONDS
    return case.overall.seconds >= LEAST_LOOK_SECONDS and case.during.seconds >= LEAST_IDLE_SECONDS


def _gather(stall: Stall, trainer: Trainer, watch: StallWatch, since: float, rivals: int) -> Case | None:
    activity = watch.device.activity
    window = MILD_WINDOW if stall.mild else max(EVIDENCE_SECONDS, 1.5 * watch.window)
    start = max(since + ONSET_SECONDS, stall.node.now - window)
    idle = {
        interval.end: activity.idle_share(interval.start, interval.end) or 0.0
        for interval in trainer.intervals
        if interval.end > start
    }
    during = trainer.loader(start, lambda interval: idle[interval.end])
    overall = trainer.loader(start)
    if not during or not overall:
        return None
    weighted_idle = sum(share * share for share in idle.values()) / sum(idle.values())
    return Case(stall, trainer, during, overall, weighted_idle, rivals)
