"""Decides, for one device alone, whether it is stalled and since when."""

from typing import NamedTuple

from perfmon.model.activity import Activity, Dip
from perfmon.model.devices import Device

# A stall begins with this much idle time in a short window, or this share of a longer one.
SUDDEN_WINDOW, SUDDEN_SECONDS = 3.0, 0.8
STEADY_WINDOW, STEADY_SHARE = 8.0, 0.2
LEAST_STEADY_SECONDS = 4.0  # of readings, before a share counts as steady
# It ends below the calm share, or after a lull below the mild one. The gap keeps it from flickering.
CALM_SHARE, MILD_SHARE, LULL_SECONDS = 0.12, 0.17, 20.0
# A smaller loss gets its cause too, if it is steady: each half of this window must lose the least share.
MILD_WINDOW, LEAST_MILD_SECONDS = 14.0, 8.0
MILD_LOSS_SHARE, LEAST_MILD_LOSS_SHARE = 0.1, 0.08
STEADY_PAUSES = 3  # in that window; fewer are left to the rules for pauses
LOSS_WINDOW = 10.0  # over which the share that it costs is given
WARM_SECONDS = 1.5  # of work, before which a pause is still start-up
WARM_SPAN = 2.5  # or this long doing a little work again and again
START_UP_DIP_SECONDS = 1.0
TRACE_SECONDS = 0.05  # of work in a dip: less is none
LONG_DIP_SECONDS = 1.5
PAUSE_SECONDS = 0.6  # a shorter dip may be the gap after a step
DOMINANT_SHARE = 0.6  # of the idle time, for one dip to be the whole stall
DIP_MEMORY = 90.0
ALIKE = 3.0  # dips within this factor in length are of one kind
CYCLE_MARGIN = 1.3  # a window this many periods long surely holds a whole cycle
ONSET_STEP = 0.25


class Rhythm(NamedTuple):
    period: float
    share: float  # idle
    is_long: bool  # too long to be the gap after a step


def dips_like(activity: Activity, dip: Dip, since: float) -> list[Dip]:
    """The recent dips of about its length, itself included."""
    since = max(since, dip.start - DIP_MEMORY)
    shortest, longest = dip.seconds / ALIKE, dip.seconds * ALIKE
    return [other for other in activity.dips if other.start >= since and shortest <= other.seconds <= longest]


class StallWatch:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.began: float | None = None  # when its holder first gave it work
        self.warm = False  # whether start-up is over
        self.since: float | None = None  # when the stall began, while there is one
        self.mild_since: float | None = None  # and when a loss too small for that began
        self.was_free = False  # so `held_since` is when it was taken, and not when the readings began
        self.window = SUDDEN_WINDOW  # long enough to hold one cycle of work and waiting
        self._held_since = -1.0

    def update(self, holder_born: float) -> None:
        device = self.device
        if device.held_since != self._held_since or not device.held:
            self._held_since = device.held_since
            self.began = self.since = self.mild_since = None
            self.warm = False
        if not device.held or not device.measured:
            self.since = self.mild_since = None
            self.was_free = self.was_free or device.measured
            return
        if not self.warm:
            self._warm_up(max(device.held_since, holder_born))
        if self.warm and self.began is not None:
            self._judge(self.began)

    def _judge(self, began: float) -> None:
        activity = self.device.activity
        known, idle = activity.known_and_idle(max(began, activity.end - STEADY_WINDOW), activity.end)
        if self.since is not None:
            self.mild_since = None
        elif self.mild_since is not None or idle >= LEAST_MILD_LOSS_SHARE * known:
            self._judge_mild(began)
        if self.since is None and idle < min(SUDDEN_SECONDS, STEADY_SHARE * known):
            return
        rhythm = self._rhythm(began)
        self.window = max(SUDDEN_WINDOW, CYCLE_MARGIN * rhythm.period) if rhythm else SUDDEN_WINDOW
        if self._is_calm(rhythm):
            self.since = None
        elif self.since is None and (self._is_steady(known) or self._is_sudden(began, rhythm)):
            self.since = self._onset(began)

    def _judge_mild(self, began: float) -> None:
        activity = self.device.activity
        start, end = max(began, activity.start, activity.end - MILD_WINDOW), activity.end
        middle = (start + end) / 2
        halves = [activity.idle_share(start, middle) or 0.0, activity.idle_share(middle, end) or 0.0]
        mean = sum(halves) / 2
        # The end of a stall is no mild loss, though the window as a whole would say so.
        is_easing = halves[0] >= STEADY_SHARE and self._share(SUDDEN_WINDOW) < LEAST_MILD_LOSS_SHARE
        if mean < LEAST_MILD_LOSS_SHARE or is_easing:
            self.mild_since = None
        elif self.mild_since is None and end - start >= LEAST_MILD_SECONDS:
            is_even = (
                min(halves) >= LEAST_MILD_LOSS_SHARE and max(halves) < STEADY_SHARE + LEAST_MILD_LOSS_SHARE
            )
            pauses = [dip for dip in activity.dips if dip.end > start and dip.seconds >= PAUSE_SECONDS]
            may_be_periodic = 0 < len(pauses) < STEADY_PAUSES
            if is_even and mean >= MILD_LOSS_SHARE and not may_be_periodic:
                self.mild_since = start

    def _is_steady(self, known_seconds: float) -> bool:
        if known_seconds < LEAST_STEADY_SECONDS or self._share(self.window) < MILD_SHARE:
            return False
        return self._share(max(STEADY_WINDOW, self.window)) >= STEADY_SHARE

    def _is_sudden(self, began: float, rhythm: Rhythm | None) -> bool:
        if rhythm and rhythm.share < STEADY_SHARE and not rhythm.is_long:
            return False  # a short gap after each long step is that job's normal life
        activity = self.device.activity
        return activity.idle_seconds(max(began, activity.end - SUDDEN_WINDOW), activity.end) >= SUDDEN_SECONDS

    def _warm_up(self, held_since: float) -> None:
        activity = self.device.activity
        began = activity.first_work_after(max(held_since, self.began or 0.0))
        if began is None:
            return
        for dip in activity.dips:
            if not self._is_start_up(dip, began, held_since):
                continue
            if dip.open:
                self.began = began
                return
            began = dip.end
        self.began = began
        self.warm = self._work(began, activity.end) >= WARM_SECONDS or self._keeps_working(began)

    def _is_start_up(self, dip: Dip, began: float, held_since: float) -> bool:
        """Loading weights, then a long wait, then training: the run begins after the wait."""
        if dip.start < began or dip.seconds < START_UP_DIP_SECONDS:
            return False
        if len(dips_like(self.device.activity, dip, held_since)) > 1:
            return False
        return self._work(began, dip.start) < WARM_SECONDS and self._work(dip.start, dip.end) < TRACE_SECONDS

    def _work(self, start: float, end: float) -> float:
        return self.device.activity.between(start, end).busy

    def _keeps_working(self, began: float) -> bool:
        activity = self.device.activity
        if activity.end - began < WARM_SPAN:
            return False
        if self._work(began + WARM_SPAN - 1, activity.end) > TRACE_SECONDS / 10:
            return True
        return bool(activity.dips) and len(dips_like(activity, activity.dips[-1], began)) > 1

    def _share(self, seconds: float) -> float:
        """Idle, over the last `seconds`."""
        activity = self.device.activity
        return activity.idle_share(max(self.began or 0.0, activity.end - seconds), activity.end) or 0.0

    def _rhythm(self, began: float) -> Rhythm | None:
        """Of the latest kind of dip, over its last cycles."""
        activity = self.device.activity
        if not activity.dips:
            return None
        recent = [dip for dip in activity.dips if dip.end > activity.end - DIP_MEMORY and dip.start >= began]
        if not recent:
            return None
        longest = max(recent[-3:], key=lambda dip: dip.seconds)
        alike = dips_like(activity, longest, began)[-4:]
        if len(alike) < 2:
            return None
        period = (alike[-1].start - alike[0].start) / (len(alike) - 1)
        has_ceased = activity.end - alike[-1].end > 2 * period + SUDDEN_WINDOW
        if has_ceased:
            return None
        share = activity.idle_share(alike[0].start, alike[-1].start) or 0.0
        return Rhythm(period, share, alike[-2].seconds >= LONG_DIP_SECONDS)

    def _is_calm(self, rhythm: Rhythm | None) -> bool:
        recent = self._share(self.window)
        if rhythm and rhythm.is_long:
            if rhythm.share >= CALM_SHARE:  # the dips cost enough for the stall to stand between them
                return recent < rhythm.share / 2
            return self._share(SUDDEN_WINDOW) < CALM_SHARE
        if self.since is None:
            return recent < CALM_SHARE
        pause = self.device.activity.pause
        if pause and pause.seconds >= SUDDEN_SECONDS:
            return False
        return recent < CALM_SHARE or self._has_eased(recent, self.since)

    def _has_eased(self, recent: float, since: float) -> bool:
        """Some healthy jobs never get below the calm share. A steep fall, or a long lull, will do."""
        if recent < MILD_SHARE and self.lost_share() > 2 * MILD_SHARE:
            return True
        lull = max(LULL_SECONDS, 2.5 * self.window)
        return self.device.activity.end - since > lull and self._share(lull) < MILD_SHARE

    def _onset(self, began: float) -> float:
        """Back to the last calm window, and from there forward to the first idle moment."""
        activity = self.device.activity
        earliest = max(began, activity.start, activity.end - DIP_MEMORY)
        time = activity.end
        while time > earliest and (activity.idle_share(time - SUDDEN_WINDOW, time) or 0.0) >= CALM_SHARE:
            time -= ONSET_STEP
        time = max(earliest, time - 1)
        latest = activity.end - 2 * ONSET_STEP
        while time < latest and (activity.idle_share(time, time + ONSET_STEP) or 0.0) < STEADY_SHARE:
            time += ONSET_STEP
        for dip in activity.dips:
            if dip.start <= time <= dip.end:
                return max(earliest, dip.start)
        return time

    @property
    def is_stalled(self) -> bool:
        """Mildly or not."""
        return self.since is not None or self.mild_since is not None

    @property
    def has_idled(self) -> bool:
        """It works now, but has lost as much as a stall would: it may be between two pauses."""
        return self.warm and self.since is None and self._share(MILD_WINDOW) >= STEADY_SHARE

    def lost_share(self) -> float:
        activity = self.device.activity
        start = max(self.since or self.mild_since or 0.0, activity.end - max(LOSS_WINDOW, 3 * self.window))
        return activity.idle_share(start, activity.end) or 0.0

    def is_one_pause(self) -> bool:
        """Whether the stall is a single long gap, and not something that recurs."""
        activity = self.device.activity
        start = max(self.since or 0.0, activity.end - STEADY_WINDOW)
        recent = [dip for dip in activity.dips if dip.end > start]
        longest = max(recent, key=lambda dip: dip.seconds, default=None)
        if not longest or longest.seconds < PAUSE_SECONDS:
            return False
        gap = longest.end - max(start, longest.start)
        if not longest.open and gap < DOMINANT_SHARE * activity.idle_seconds(start, activity.end):
            return False
        # A dip's coarse samples may hide short steps. Allow for its edges, and for noise in a long one.
        hides_steps = self._work(longest.start, longest.end) >= 0.5 + 0.01 * longest.seconds
        return not hides_steps and len(dips_like(activity, longest, self.began or 0.0)) < 2
