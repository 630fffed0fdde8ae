"""The dashboard on stored samples, with no terminal, driven through Textual's Pilot."""

import asyncio
import functools
import time
from contextlib import asynccontextmanager

from perfmon.feeds.playback import Playback
from perfmon.ui.app import PerfmonApp
from perfmon.ui.session import Session


class Stored:
    """A Source in memory."""

    def __init__(self, samples):
        self._samples = sorted(samples, key=lambda sample: sample.time)

    def span(self):
        return self._samples[0].time, self._samples[-1].time

    def samples(self, since=None):
        return (sample for sample in self._samples if since is None or sample.time >= since)


def session_at(source, offset=float("inf"), **options):
    """Held still that many seconds into the source, with all of it surveyed."""
    playback = Playback(source)
    while playback.survey_more():
        pass
    playback.seek(source.span()[0] + offset)
    return Session(playback, **options)


def synchronous(test):
    """Lets pytest run an async test."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        return asyncio.run(test(*arguments, **keywords))

    return run


class User:
    """Presses keys, points at words, and reads the screen."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    async def settle(self):
        """A layout can lead to another, so wait until the screen holds still."""
        before = None
        while before != self.text:
            before = self.text
            await self.pilot.pause(0)
            await self.pilot.pause(0)
        return before

    async def wait_for(self, words, seconds=10):
        """For what a timer or a worker brings."""
        deadline = time.monotonic() + seconds
        while words not in await self.settle():
            assert time.monotonic() < deadline, f"never saw {words!r}:\n{self.text}"

    async def press(self, *keys):
        await self.pilot.press(*keys)
        return await self.settle()

    async def resize(self, width, height):
        await self.pilot.resize_terminal(width, height)
        return await self.settle()

    def find(self, words):
        """The cell in the middle of their last appearance."""
        for y, line in reversed(list(enumerate(self.text.splitlines()))):
            if words in line:
                return line.index(words) + len(words) // 2, y
        raise AssertionError(f"{words!r} is not on the screen:\n{self.text}")

    async def click(self, where):
        await self.pilot.click(offset=self.find(where) if isinstance(where, str) else where)
        return await self.settle()


@asynccontextmanager
async def dashboard(session, size=(120, 40), theme=None):
    app = PerfmonApp(session)
    if theme:
        app.theme = app.remembered_theme = theme  # as if it had been chosen before
    async with app.run_test(size=size, notifications=True, tooltips=True) as pilot:
        user = User(pilot)
        await user.settle()
        yield user
