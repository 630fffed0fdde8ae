import asyncio
import threading

import pytest

from perfmon.collectors.base import Collector, LatestReadings, Settings
from perfmon.collectors.scheduler import collect
from perfmon.collectors.system.threads import DaemonThread
from perfmon.samples.host import Host


class Scripted(Collector):
    deadline = 0.3

    def __init__(self, name, function):
        super().__init__(Settings(0.2), LatestReadings())
        self.name, self._function, self._thread = name, function, DaemonThread()

    async def read(self):
        await self._thread.call(self._function)
        return [Host("0")]

    def close(self):
        self._thread.close()


def test_sick_collectors_say_why_recover_and_hold_up_no_other():
    mended, calls, samples = threading.Event(), [], []

    def hangs():
        calls.append(1)
        mended.wait()

    def breaks():
        return 1 / mended.is_set()

    def seen(source, words):
        return any(
            sample.source == source and words in (sample.message or sample.status) for sample in samples
        )

    async def until(condition):
        while not condition():
            await asyncio.sleep(0.02)

    async def scenario():
        collectors = [Scripted("hangs", hangs), Scripted("breaks", breaks), Scripted("sound", int)]
        task = asyncio.create_task(collect(collectors, Settings(0.2), "node", samples.append))
        await until(lambda: seen("hangs", "no answer") and seen("hangs", "still not returned"))
        assert len(calls) == 1 and seen("breaks", "ZeroDivisionError")
        assert [sample.status for sample in samples if sample.source == "sound"][:2] == ["ok", "ok"]
        mended.set()
        await until(lambda: seen("hangs", "ok") and seen("breaks", "ok"))
        task.cancel()

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_a_resting_collector_says_that_it_works_and_is_then_left_alone_until_it_wakes():
    calls, samples = [], []
    collector = Scripted("rests", lambda: calls.append(len(samples)))
    collector.is_resting = lambda: len(samples) < 5

    async def scenario():
        task = asyncio.create_task(collect([collector], Settings(0.2), "node", samples.append))
        while len(calls) < 2:
            await asyncio.sleep(0.02)
        task.cancel()

    asyncio.run(asyncio.wait_for(scenario(), 60))
    assert calls[0] < 5 <= calls[1]


def run_until(collectors, condition):
    samples = []

    async def scenario():
        task = asyncio.create_task(collect(collectors, Settings(0.2), "node", samples.append))
        while not condition(samples):
            await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_an_exception_in_the_sink_ends_the_feed_and_is_not_blamed_on_the_collector():
    samples = []

    def sink(sample):
        samples.append(sample)
        if isinstance(sample.reading, Host):
            raise KeyError("a fault in the model")

    with pytest.raises(KeyError, match="a fault in the model"):
        asyncio.run(asyncio.wait_for(collect([Scripted("sound", int)], Settings(0.2), "node", sink), 60))
    assert {sample.status for sample in samples} == {"ok"}


def test_the_traceback_of_a_swallowed_exception_is_logged_once(caplog):
    calls = []

    def breaks():
        calls.append(1)
        return 1 / 0

    run_until([Scripted("breaks", breaks)], lambda _: len(calls) >= 3)
    assert caplog.text.count("return 1 / 0") == 1 and "breaks raised an exception" in caplog.text


def test_a_collectors_thread_ends_with_it_even_in_the_middle_of_a_call():
    used = []

    def slow():
        used.append(threading.current_thread())
        threading.Event().wait(0.1)

    run_until([Scripted("slow", slow)], lambda _: used)
    assert not used[0].is_alive()
