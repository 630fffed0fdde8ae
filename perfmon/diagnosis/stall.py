"""Decides, for one device alone, whether it is stalled and since when."""

from typing import NamedTuple

from perfmon.model.activity import Activity, Dip
from perfmon.model.devices import Device

SUDDEN_WINDOW, SUDDEN_SECONDS = 3.0, 0.8  # this much idle time in that window is a stall
STEADY_WINDOW, STEADY_SHARE = 8.0, 0.2  # and so is this share of a longer one
CALM_SHARE, MILD_SHARE, LULL_SECONDS = 0.12, 0.17, 20.0
WARM_SECONDS = 1.5  # of work, before which a pause is still start-up
WARM_SPAN = 2.5  # or this long doing a little work again and again
LONG_DIP_SECONDS = 1.5
DIP_MEMORY = 90.0
ALIKE = 3.0  # dips within this factor in length are of one kind


class Rhythm(NamedTuple):
    period: float
    share: float  # idle
    is_long: bool  # too long to be the gap after a step


def dips_like(activity: Activity, dip: Dip, since: float) -> list[Dip]:
    """The recent dips of about its length, itself included."""
    since = max(since, dip.start - DIP_MEMORY)
    return [
        d
        for d in activity.dips
        if d.start >= since and dip.seconds / ALIKE <= d.seconds <= dip.seconds * ALIKE
    ]


class StallWatch:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.began: float | None = None  # when its holder first gave it work
        self.warm = False  # whether start-up is over
        self.since: float | None = None  # when the stall began, while there is one
        self.window = SUDDEN_WINDOW  # long enough to hold one cycle of work and waiting
        self._held_since = -1.0

    def update(self, holder_born: float) -> None:
        device, activity = self.device, self.device.activity
        if device.held_since != self._held_since or not device.held:
            self._held_since, self.began, self.warm, self.since = device.held_since, None, False, None
        if not device.held or not device.measured:
            self.since = None
            return
        if not self.warm:
            self._warm_up(max(device.held_since, holder_born))
        if not self.warm or self.began is None:
            return
        end = activity.end
        known, idle = activity.between(max(self.began, end - STEADY_WINDOW), end)
        if self.since is None and idle < min(SUDDEN_SECONDS, STEADY_SHARE * known):
            return
        rhythm = self._rhythm(self.began)
        self.window = max(SUDDEN_WINDOW, 1.3 * rhythm.period) if rhythm else SUDDEN_WINDOW
        if self._is_calm(rhythm):
            self.since = None
        elif self.since is None:
            steady = (
                known >= 4
                and self._share(self.window) >= MILD_SHARE
                and self._share(max(STEADY_WINDOW, self.window)) >= STEADY_SHARE
            )
            sudden = activity.idle_seconds(max(self.began, end - SUDDEN_WINDOW), end) >= SUDDEN_SECONDS
            # A short gap after each long step is that job's normal life.
            usual = rhythm is not None and rhythm.share < STEADY_SHARE and not rhythm.is_long
            if steady or (sudden and not usual):
                self.since = self._onset(self.began)

    def _warm_up(self, held_since: float) -> None:
        activity = self.device.activity
        began = activity.first_work_after(max(held_since, self.began or 0.0))
        if began is None:
            return
        for dip in activity.dips:
            # Loading weights, then a long wait, then training: the run begins after the wait.
            lone = dip.start >= began and dip.seconds >= 1 and len(dips_like(activity, dip, held_since)) < 2
            if lone and self._work(began, dip.start) < WARM_SECONDS and self._work(dip.start, dip.end) < 0.05:
                if dip.open:
                    self.began = began
                    return
                began = dip.end
        self.began = began
        self.warm = self._work(began, activity.end) >= WARM_SECONDS or (
            activity.end - began >= WARM_SPAN and self._keeps_working(began)
        )

    def _work(self, start: float, end: float) -> float:
        known, idle = self.device.activity.between(start, end)
        return known - idle

    def _keeps_working(self, began: float) -> bool:
        activity = self.device.activity
        last = activity.dips[-1] if activity.dips else None
        return self._work(began + WARM_SPAN - 1, activity.end) > 0.005 or bool(
            last and len(dips_like(activity, last, began)) > 1
        )

    def _share(self, seconds: float) -> float:
        activity = self.device.activity
        return activity.idle_share(max(self.began or 0.0, activity.end - seconds), activity.end) or 0.0

    def _rhythm(self, began: float) -> Rhythm | None:
        """Of the latest kind of dip, over its last cycles."""
        activity = self.device.activity
        recent = [dip for dip in activity.dips if dip.end > activity.end - DIP_MEMORY and dip.start >= began]
        if not recent:
            return None
        alike = dips_like(activity, max(recent[-3:], key=lambda dip: dip.seconds), began)[-4:]
        if len(alike) < 2:
            return None
        span = alike[-1].start - alike[0].start
        period = span / (len(alike) - 1)
        if activity.end - alike[-1].end > 2 * period + SUDDEN_WINDOW:
            return None
        share = activity.idle_share(alike[0].start, alike[-1].start) or 0.0
        return Rhythm(period, share, alike[-2].seconds >= LONG_DIP_SECONDS)

    def _is_calm(self, rhythm: Rhythm | None) -> bool:
        activity, recent = self.device.activity, self._share(self.window)
        if rhythm and rhythm.is_long:  # the stall stands between long dips only if they cost enough
            return (
                recent < rhythm.share / 2
                if rhythm.share >= CALM_SHARE
                else self._share(SUDDEN_WINDOW) < CALM_SHARE
            )
        if self.since is None:
            return recent < CALM_SHARE
        if activity.pause and activity.pause.seconds >= SUDDEN_SECONDS:
            return False
        # Some healthy jobs never get below the calm share. A steep fall, or a long lull, will do for them.
        lull = max(LULL_SECONDS, 2.5 * self.window)
        fell = recent < MILD_SHARE and self.lost_share() > 2 * MILD_SHARE
        return (
            recent < CALM_SHARE
            or fell
            or (activity.end - self.since > lull and self._share(lull) < MILD_SHARE)
        )

    def _onset(self, began: float) -> float:
        activity = self.device.activity
        time, earliest = activity.end, max(began, activity.start, activity.end - DIP_MEMORY)
        while time > earliest and (activity.idle_share(time - SUDDEN_WINDOW, time) or 0.0) >= CALM_SHARE:
            time -= 0.25
        time = max(earliest, time - 1)
        while time < activity.end - 0.5 and (activity.idle_share(time, time + 0.25) or 0.0) < STEADY_SHARE:
            time += 0.25
        return next((max(earliest, dip.start) for dip in activity.dips if dip.start <= time <= dip.end), time)

    def lost_share(self) -> float:
        activity = self.device.activity
        start = max(self.since or 0.0, activity.end - max(10.0, 3 * self.window))
        return activity.idle_share(start, activity.end) or 0.0

    def is_one_pause(self) -> bool:
        """Whether the stall is a single long gap, and not something that recurs."""
        activity = self.device.activity
        start = max(self.since or 0.0, activity.end - STEADY_WINDOW)
        longest = max(
            (dip for dip in activity.dips if dip.end > start), key=lambda d: d.seconds, default=None
        )
        if not longest or longest.seconds < 0.6:
            return False
        gap = longest.end - max(start, longest.start)
        dominant = longest.open or gap >= 0.6 * activity.idle_seconds(start, activity.end)
        silent = self._work(longest.start, longest.end) < 0.5 + 0.01 * longest.seconds
        return dominant and silent and len(dips_like(activity, longest, self.began or 0.0)) < 2
