"""Runs the dashboard on this terminal, and leaves the process as it found it."""

import asyncio
import contextlib
import gc
import os
import signal
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from perfmon.ui.loading import Loading, write_to_terminal
from perfmon.ui.session import Session

if TYPE_CHECKING:
    from perfmon.feeds.job_survey import JobSurvey

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
TERMINAL_SIGNALS = (signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH, signal.SIGTTIN, signal.SIGTTOU)
OBJECTS_IN_A_FRAME = 10_000


def run_dashboard(session: Session, duration: float | None = None) -> str | None:
    """The result is why its feed ended, if it did."""
    with signals_restored(), _size_from_terminal(), _garbage_collector_paused():
        try:
            return asyncio.run(_run(session, duration))
        finally:
            if session.recorder:
                session.recorder.stop()  # now, while a second SIGHUP cannot cut it short


@contextlib.contextmanager
def signals_restored() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in (*ENDING_SIGNALS, *TERMINAL_SIGNALS)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextlib.contextmanager
def _size_from_terminal() -> Iterator[None]:
    """Textual would believe these, which a shell may have exported before the window was resized."""
    exported = {name: os.environ.pop(name) for name in ("COLUMNS", "LINES") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(exported)


@contextlib.contextmanager
def _garbage_collector_paused() -> Iterator[None]:
    """Until `_end_start_up`. What is made before then lives for good, so to scan it would only delay."""
    thresholds = gc.get_threshold()
    gc.disable()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        gc.enable()


def _end_start_up() -> None:
    gc.freeze()
    gc.set_threshold(max(OBJECTS_IN_A_FRAME, gc.get_threshold()[0]))  # these die by themselves, unscanned
    gc.enable()


def _on_ending_signals(end: Callable[[], None]) -> None:
    """Unlike the loop's own handlers, these outlast it, so the recording is closed in peace."""
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(end)

    for number in ENDING_SIGNALS:
        signal.signal(number, handle)


async def _run(session: Session, duration: float | None) -> str | None:
    ended = asyncio.Event()
    _on_ending_signals(ended.set)
    if duration:
        asyncio.get_running_loop().call_later(duration, ended.set)
    playing = asyncio.create_task(session.playback.run())
    playing.add_done_callback(lambda _: ended.set())
    try:
        await _show(session, ended)
    finally:
        playing.cancel()
        await asyncio.wait([playing])
    return None if playing.cancelled() else playing.result()


async def _show(session: Session, ended: asyncio.Event) -> None:
    loading = Loading(session)
    loaded, ending = asyncio.create_task(loading.run()), asyncio.create_task(ended.wait())
    await asyncio.wait([loaded, ending], return_when=asyncio.FIRST_COMPLETED)
    if ending.done():
        loaded.cancel()
        loading.leave_screen()
        return
    loaded.result()

    from perfmon.ui.app import PerfmonApp
    from perfmon.ui.driver import Terminal

    app = PerfmonApp(
        session, Terminal(ascii_only=session.choices.ascii_only, is_entered=loading.is_on_screen)
    )

    async def exit_when_ended() -> None:
        await app.has_started.wait()  # widgets that are still mounting crash if the app exits under them
        app.call_after_refresh(_end_start_up)
        await ending
        app.exit()

    exiting = asyncio.create_task(exit_when_ended())
    try:
        await app.run_async()
    finally:
        exiting.cancel()
    if app.failure:
        raise app.failure
    if app.return_code:
        raise SystemExit(app.return_code)
    if app.copied:
        write_to_terminal(f"{app.copied}\n")


def choose_job(survey: "JobSurvey", *, ascii_only: bool) -> str | None:
    """Show the list of jobs. The result is the id of the one to open, if any."""
    with signals_restored(), _size_from_terminal():
        return asyncio.run(_choose_job(survey, ascii_only))


async def _choose_job(survey: "JobSurvey", ascii_only: bool) -> str | None:
    from perfmon.ui.driver import Terminal
    from perfmon.ui.screens.jobs import JobsApp

    app = JobsApp(survey, Terminal(ascii_only=ascii_only, is_entered=False))
    _on_ending_signals(app.exit)
    looking = asyncio.create_task(survey.keep_looking())
    looking.add_done_callback(lambda _: app.exit())
    try:
        chosen = await app.run_async()
    finally:
        looking.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await looking
    if app.return_code:
        raise SystemExit(app.return_code)
    return chosen
