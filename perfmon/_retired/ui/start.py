"""Runs the dashboard. The first figures are drawn before Textual loads, which takes as long again."""

import asyncio
import importlib
from collections.abc import Awaitable

from perfmon._retired.ui.controls import Controls
from perfmon._retired.ui.display import Display
from perfmon.collectors.system.threads import DaemonThread
from perfmon.ui.start import signals_restored

FIGURES_SECONDS = 0.3  # figures that take longer wait for a driver or the network, so load meanwhile


def show(controls: Controls, *, ascii_only: bool, duration: float | None = None) -> str | None:
    """Run the dashboard on this terminal. The result is why its feed ended, if it did."""
    controls.choices.ascii_only = ascii_only
    with signals_restored():
        return asyncio.run(_show(controls, duration))


async def _show(controls: Controls, duration: float | None) -> str | None:
    display = Display(controls)
    display.tty.enter()
    playing = asyncio.create_task(_play(display))
    if duration:
        asyncio.get_running_loop().call_later(duration, display.closed.set)
    try:
        await _run_app(display)
    finally:
        playing.cancel()
        display.tty.leave()
        await asyncio.wait([playing])
    if display.failure:
        raise display.failure
    return None if playing.cancelled() else playing.result()


async def _play(display: Display) -> str | None:
    try:
        return await display.controls.playback.run()
    except Exception as error:
        display.fail(error)
        return None
    finally:
        display.closed.set()


async def _run_app(display: Display) -> None:
    await _unless_closed(display, display.has_figures.wait(), FIGURES_SECONDS)
    if not display.closed.is_set():
        # On a thread, so that sampling goes on: from a network file system this can take seconds.
        thread = DaemonThread()
        await _unless_closed(display, thread.call(lambda: importlib.import_module("perfmon._retired.ui.app")))
        thread.close()
    if not display.closed.is_set():
        from perfmon._retired.ui.app import Dashboard

        app = Dashboard(display)
        await app.run_async()
        if app.return_code:
            raise SystemExit(app.return_code)


async def _unless_closed(display: Display, work: Awaitable[object], seconds: float | None = None) -> None:
    tasks = [asyncio.ensure_future(each) for each in (work, display.closed.wait())]
    await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()
