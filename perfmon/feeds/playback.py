"""The playhead that the dashboard drives. Live is a playhead at the end of a growing history."""

import asyncio
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from perfmon.diagnosis.episodes import Episode
from perfmon.feeds.many_nodes import Backlog, Overview
from perfmon.feeds.player import Player, Stalls, Survey
from perfmon.model.snapshot import Snapshot
from perfmon.monitor import MANY_NODES, Monitor
from perfmon.recording.recorder import Recorder
from perfmon.recording.source import Source
from perfmon.samples import Feed, Sample

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
FRAME_SECONDS = 0.1
SLICE_SECONDS = 0.008  # of background work between looks at the keyboard
LONGEST_WAIT_SECONDS = 5.0  # a longer hole in a recording is skipped
LEAD_IN_SECONDS = 3.0  # a jump lands this far into a stall, where its cause has been named
NO_REWINDING = f"Of more than {MANY_NODES} nodes, only the present is kept. Record them to look back."


class Playback:
    """Plays a source. `on_frame` is called whenever there is something new to draw."""

    live = False

    def __init__(self, source: Source, *, speed: float = 1.0, start: float | None = None) -> None:
        self.source = source
        self.speed = speed
        self.paused = False
        self.looping = False
        self.position = start or 0.0
        self.on_frame: Callable[[], None] = lambda: None
        self.on_present: list[Callable[[Monitor], None]] = []  # at each live tick, wherever the playhead is
        self._player: Player | None = None
        self._survey = Survey(source)
        self._surveyed = False
        self._overview = Overview()
        self._changed = asyncio.Event()

    @property
    def monitor(self) -> Monitor:
        return self._rewound().monitor

    @property
    def episodes(self) -> Sequence[Episode]:
        return self._survey.monitor.episodes

    @property
    def stalls(self) -> Stalls:
        return self._survey.stalls

    @property
    def surveyed_until(self) -> float | None:
        """How far the stalls are known, or None once they all are."""
        return None if self._surveyed else self._survey.monitor.now

    @property
    def following(self) -> bool:
        """Whether it shows the present."""
        return False

    @property
    def notice(self) -> tuple[float, str] | None:
        """The latest gap that the playhead has passed."""
        return self._player.monitor.notice if self._player else None

    @property
    def at_end(self) -> bool:
        return self._player is not None and self._player.next_time is None

    def snapshot(self, processes_of: str, ranks: bool) -> Snapshot | None:
        """At the playhead, as `Monitor.snapshot` gives it. None while the first is being made."""
        monitor = self.monitor
        if not monitor.has_many_nodes:
            return monitor.snapshot(processes_of=processes_of, ranks=ranks)
        self._overview.want(processes_of, ranks)
        self._update_overview()
        return self._overview.snapshot

    def _update_overview(self) -> None:
        self._overview.update(self.monitor)
        self._overview.list_processes(self.monitor)

    def choose_job(self, job: str) -> None:
        self.monitor.choose_job(job)

    def toggle_pause(self) -> None:
        if self.at_end and not self.live:
            self.paused = False
            self.seek(0.0)
        else:
            self.paused = not self.paused
        self._changed.set()

    def change_speed(self, steps: int) -> None:
        index = bisect_right(SPEEDS, self.speed) if steps > 0 else bisect_left(SPEEDS, self.speed) - 1
        self.speed = SPEEDS[min(max(index, 0), len(SPEEDS) - 1)]
        self._changed.set()

    def seek(self, target: float) -> None:
        first, last = self.source.span()
        self.position = min(max(target, first), last)
        if self._player:
            self._player.seek(self.position, self.episodes)
        self.position = max(self.position, self._rewound().monitor.now)
        self._changed.set()
        self.on_frame()

    def step(self, forward: bool) -> None:
        self.paused = True
        player = self._rewound()
        if forward:
            player.step()
            self.position = player.monitor.now
            self.on_frame()
        else:
            self.seek(player.monitor.now - 0.01)
            self.position = self.monitor.now

    def jump(self, forward: bool) -> bool:
        """To the next or previous stall. False if there is none."""
        landings = [
            min(start + LEAD_IN_SECONDS, end)
            for start, end in zip(self.stalls.starts, self.stalls.ends, strict=True)
        ]
        index = (
            bisect_right(landings, self.position + 1)
            if forward
            else bisect_left(landings, self.position - 2) - 1
        )
        if 0 <= index < len(landings):
            self.seek(landings[index] + 0.5)
        return 0 <= index < len(landings)

    def _rewound(self) -> Player:
        if not self._player:
            self._player = Player(self.source, self._survey.monitor.job)
            self._player.step()  # to learn the interval and the nodes
            self._player.seek(self.position, self.episodes)
            self.position = max(self.position, self._player.monitor.now)
        return self._player

    async def run(self) -> str | None:
        self._rewound()
        self.on_frame()
        await asyncio.gather(self._play(), self._scan())
        return None

    async def _play(self) -> None:
        while True:
            self._changed.clear()
            player, wait = self._player, None
            if player and not self.paused:
                upcoming = player.next_time
                wait = (
                    1.0 if upcoming is None else max(FRAME_SECONDS, (upcoming - self.position) / self.speed)
                )
            began = time.monotonic()
            try:
                await asyncio.wait_for(self._changed.wait(), wait and min(wait, LONGEST_WAIT_SECONDS))
            except asyncio.TimeoutError:
                if player and player is self._player and not self.paused:
                    self._advance(player, time.monotonic() - began)

    def _advance(self, player: Player, elapsed: float) -> None:
        upcoming = player.next_time
        if upcoming is None:
            self._reached_end()
            return
        self.position = max(upcoming, self.position + min(elapsed, 2 * FRAME_SECONDS) * self.speed)
        moved = player.advance(self.position)
        if self.at_end:
            self.position = player.monitor.now
        if moved or self.at_end:
            self.on_frame()

    def _reached_end(self) -> None:
        if self.looping:
            self.seek(0.0)

    def survey_more(self) -> bool:
        """Survey for a few milliseconds. False once the end is reached."""
        until = time.monotonic() + SLICE_SECONDS
        while self._survey.step():
            if time.monotonic() > until:
                return True
        self._surveyed = True
        return False

    async def _scan(self) -> None:
        await asyncio.sleep(0.1)  # the first frame comes first
        shown = time.monotonic()
        while self.survey_more():
            if time.monotonic() - shown > 0.5:
                shown = time.monotonic()
                self.on_frame()
            await asyncio.sleep(0)
        self.on_frame()
        while True:  # the file may still be growing
            await asyncio.sleep(0 if self.survey_more() else 2.0)


class LivePlayback(Playback):
    """Follows a feed, and rewinds through the recorder's history while sampling goes on."""

    live = True

    def __init__(self, feed: Feed, recorder: Recorder, job: str | None = None) -> None:
        super().__init__(recorder.history)
        self._feed, self._recorder = feed, recorder
        # The monitor of the present has seen everything, so it serves as the survey too.
        self._present = self._survey.monitor = Monitor(job, charts=True)
        self._surveyed = True
        self._backlog = Backlog(self._present, self._record_one_of_many, self._after_tick)
        self._overview = self._backlog.overview

    @property
    def episodes(self) -> Sequence[Episode]:
        return tuple(self._present.episodes)  # the backlog's thread may add to them

    @property
    def following(self) -> bool:
        return self._player is None and not self.paused

    @property
    def monitor(self) -> Monitor:
        at_present = self._player is None and (not self.paused or self.position == self._present.now)
        return self._present if at_present else self._rewound().monitor

    def choose_job(self, job: str) -> None:
        self._present.choose_job(job)
        super().choose_job(job)

    def toggle_pause(self) -> None:
        if self._refuses_the_past():
            return
        super().toggle_pause()
        if self.following:
            self._reached_end()

    def seek(self, target: float) -> None:
        if target >= self._present.now:
            self._reached_end()
        elif not self._refuses_the_past():
            super().seek(target)

    def step(self, forward: bool) -> None:
        if self._present.now and not self._refuses_the_past():
            super().step(forward)

    def _refuses_the_past(self) -> bool:
        """The history would hold a few seconds of many nodes, which is too little for a verdict."""
        if self._present.has_many_nodes:
            self.paused = False
            self._present.notice = (self._present.now, NO_REWINDING)
        return self._present.has_many_nodes

    @property
    def notice(self) -> tuple[float, str] | None:
        return super().notice or self._present.notice

    def _update_overview(self) -> None:
        if not self._backlog.is_judging:
            self._overview.list_processes(self._present)

    def _reached_end(self) -> None:
        self._player, self.paused, self.speed, self.position = None, False, 1.0, self._present.now
        self.on_frame()

    def _take(self, sample: Sample) -> None:
        if self._present.has_many_nodes:
            self._backlog.add(sample)
            return
        self._recorder.add(sample)
        if self._present.add(sample):
            self._after_tick()

    def _record_one_of_many(self, sample: Sample) -> None:
        """Packing them would take a sixth of the viewer's time, for a history that cannot be rewound."""
        if self._recorder.path:
            self._recorder.add(sample)
        elif not sample.node:  # once in each interval
            self._recorder.history.forget()  # or the next recording would begin with a hole

    def _after_tick(self) -> None:
        self.stalls.note(self._present)
        for listener in self.on_present:
            listener(self._present)
        if self.following:
            self.position = self._present.now
            self.on_frame()

    async def run(self) -> str | None:
        playing = asyncio.create_task(self._play())
        feeding = asyncio.ensure_future(self._feed(self._take))
        folding: asyncio.Future[str | None] = asyncio.create_task(self._backlog.run())
        tasks = [feeding, folding]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return done.pop().result()
        finally:
            playing.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
