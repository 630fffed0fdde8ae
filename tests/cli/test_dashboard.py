"""The dashboard on a real pseudo-terminal: used as a person would, and abused as terminals do."""

import os
import re
import shutil
import signal
import subprocess
import sys
import termios
import time
from itertools import pairwise

import psutil
import pytest

from perfmon.recording.reader import Recording
from perfmon.samples import GAP_SOURCE, Tick
from tests.rigs import vendor_tools
from tests.rigs.simgpu import State
from tests.rigs.standard_node import SimulatedNode, write_recording
from tests.rigs.terminal import Terminal
from tests.rigs.waiting import wait_for
from tests.rigs.workloads import PERFMON, ordinary_user


def dashboard(job, *arguments, environment=None, **options):
    return Terminal([*PERFMON, *arguments], environment=job.environment | (environment or {}), **options)


def tick_times(path):
    samples = list(Recording(path).samples())
    assert not [sample for sample in samples if sample.source == GAP_SOURCE]
    return [sample.time for sample in samples if isinstance(sample.reading, Tick)]


def clock(text):
    return text.splitlines()[0][-8:]


def test_a_stall_shows_and_can_be_rewound_while_sampling_goes_on(job):
    with dashboard(job, "-i", 0.5) as terminal:
        terminal.wait_for("HEALTHY", "● live", "2 loader workers")
        job.stall()
        terminal.wait_for("STALL", "waiting for something else")
        terminal.press(" ", "home")
        terminal.wait_for("paused", lambda text: "STALL" not in text)
        terminal.press("end")
        terminal.wait_for("● live", "STALL")
        terminal.press("3")
        terminal.wait_for("Events", "workers-blocked")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()


def test_the_record_key_saves_the_history_too(job, tmp_path):
    with dashboard(job, "-i", 0.2, cwd=tmp_path) as terminal:
        first = clock(terminal.wait_for("HEALTHY"))
        terminal.wait_for(lambda text: clock(text) != first)
        pressed = time.time()
        terminal.press("r")
        terminal.wait_for("● rec")
        terminal.press("r")
        terminal.wait_for("Saved perfmon-")
    (path,) = tmp_path.glob("perfmon-*.jsonl.gz")
    assert tick_times(path)[0] < pressed - 0.1


def test_a_full_disk_is_shown_and_the_dashboard_goes_on(job):
    with dashboard(job, "--record", "/dev/full", "--overwrite") as terminal:
        first = clock(terminal.wait_for("No space", "HEALTHY"))
        terminal.wait_for(lambda text: clock(text) != first)


def test_the_stack_key(job):
    if not shutil.which("py-spy", path=os.path.dirname(sys.executable)):
        pytest.skip("needs py-spy")
    with dashboard(job) as terminal:
        terminal.wait_for("loader workers")
        terminal.press("s")
        terminal.wait_for("Python stack", lambda text: "busy_node.py:" in text or "was refused" in text)


def test_a_refused_stack_is_explained():
    if not shutil.which("py-spy", path=os.path.dirname(sys.executable)) or not ordinary_user():
        pytest.skip("needs py-spy, and root to be another user")
    with Terminal([*PERFMON, "--pid", os.getpid()], cwd="/", **ordinary_user()) as terminal:
        terminal.wait_for("Processes", str(os.getpid()))
        terminal.press("down", "s")
        terminal.wait_for("py-spy was refused", "another user's")


def test_replay_by_key_by_time_and_by_mouse(tmp_path):
    node = SimulatedNode(gpus=2, cores=16, workers=2, starved=lambda second, trainer: 300 <= second < 400)
    path = write_recording(tmp_path / "run.jsonl.gz", node.rounds(601))
    (tmp_path / "run.captions").write_text("0:00 All is calm.\n5:00 Look at the workers.\n")
    with Terminal([*PERFMON, "replay", path]) as terminal:
        terminal.wait_for("▶ 1×", "All is calm.", "━")
        terminal.press(" ", "]")
        terminal.wait_for("STALL", "num_workers=", "Look at the workers.")
        terminal.press("g", "7:30\r")
        terminal.wait_for(" 7:30 ", "HEALTHY")
        terminal.press("\x1b[<0;31;29M")
        terminal.wait_for(" 2:33 ")
        terminal.press("\x1b[<32;40;29M\x1b[<32;51;28M")  # a drag may stray from the line
        terminal.wait_for(" 5:03 ")
        terminal.press("\x1b[<0;51;28m")
        terminal.press("++++++ ")
        terminal.wait_for("▶ 64×")
        terminal.wait_for("■ end", " 10:00 ")


@pytest.mark.parametrize("controlling", [True, False], ids=["with SIGHUP", "without SIGHUP"])
def test_a_dropped_connection_closes_the_recording_and_exits(job, tmp_path, controlling):
    path = tmp_path / "run.jsonl.gz"
    with dashboard(job, "--record", path, "-i", 0.2, controlling=controlling) as terminal:
        first = clock(terminal.wait_for("HEALTHY"))
        terminal.wait_for(lambda text: clock(text) != first)
        terminal.hang_up()
        assert terminal.process.wait(30) == 0
    assert len(tick_times(path)) > 1


def test_a_terminal_that_stops_reading_holds_up_nothing(job, tmp_path):
    path = tmp_path / "run.jsonl.gz"
    with dashboard(job, "--record", path, "-i", 0.2, size=(200, 50)) as terminal:
        terminal.wait_for("HEALTHY")
        termios.tcflow(terminal.slave, termios.TCOOFF)
        before = wait_for(lambda: len(tick_times(path)))
        job.stall()
        wait_for(lambda: len(tick_times(path)) > before + 60, 90)  # twice what blocks the stock driver
        terminal.read(0)
        stale = len(terminal.output)
        termios.tcflow(terminal.slave, termios.TCOON)
        terminal.wait_for("STALL")
        assert len(terminal.output) - stale < 40_000, "it replayed old frames"
    assert max(after - earlier for earlier, after in pairwise(tick_times(path))) < 3


@pytest.mark.parametrize("how", ["\x03", signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_every_way_out_leaves_the_terminal_usable(job, how):
    with dashboard(job) as terminal:
        terminal.wait_for("GPU 0")
        terminal.press(how) if isinstance(how, str) else terminal.process.send_signal(how)
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()


def test_a_crash_leaves_the_terminal_usable(job):
    code = (
        "from perfmon.ui.screens.help import HelpScreen; HelpScreen.compose = lambda _: 1 / 0\n"
        "from perfmon.cli.main import main; main()"
    )
    with Terminal([sys.executable, "-c", code], environment=job.environment) as terminal:
        terminal.wait_for("GPU 0")
        terminal.press("?")
        assert terminal.wait_for_exit() == 1 and terminal.is_restored()
        assert b"ZeroDivisionError" in terminal.output.rpartition(b"\x1b[?1049l")[2]


def test_a_feed_that_fails_while_the_screen_is_being_built_gets_its_one_line():
    code = """
import asyncio
from perfmon.cli.main import main
from perfmon.errors import PerfmonError
from perfmon.feeds.playback import Playback
from perfmon.ui.screens.main import MainScreen
building, compose = asyncio.Event(), MainScreen.compose
async def fail(playback):
    await building.wait()
    raise PerfmonError("the feed broke")
Playback.run, MainScreen.compose = fail, lambda screen: building.set() or compose(screen)
main()
"""
    with Terminal([sys.executable, "-c", code, "demo", "healthy"]) as terminal:
        assert terminal.wait_for_exit() == 1 and terminal.is_restored()
        assert b"perfmon: the feed broke" in terminal.output and b"Traceback" not in terminal.output


def with_slow_textual(job, gate):
    """Textual loads only once something is written to the pipe `gate`, as from a stuck file system."""
    os.mkfifo(gate)
    code = (
        "import sys\n"
        f"wait = lambda event, about: event == 'import' and about[0] == 'textual' and open('{gate}').read()\n"
        "sys.addaudithook(wait)\n"
        "from perfmon.cli.main import main; main()"
    )
    return Terminal([sys.executable, "-c", code, "-i", 0.2], environment=job.environment)


def test_figures_do_not_wait_for_textual_and_no_key_is_lost(job, tmp_path):
    with with_slow_textual(job, tmp_path / "gate") as terminal:
        terminal.wait_for("HEALTHY", "GPU 0")
        terminal.press("3", "?")
        (tmp_path / "gate").write_text("go")
        terminal.wait_for("Help")
        terminal.press("?")
        terminal.wait_for("Events")
        assert terminal.output.count(b"\x1b[?1049h") == 1


@pytest.mark.parametrize("how", ["\x03", signal.SIGTERM])
def test_it_can_be_left_while_textual_loads(job, tmp_path, how):
    with with_slow_textual(job, tmp_path / "gate") as terminal:
        terminal.wait_for("GPU 0")
        terminal.press(how) if isinstance(how, str) else terminal.process.send_signal(how)
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()


def test_a_connection_that_drops_while_textual_loads_is_no_failure(job, tmp_path):
    with with_slow_textual(job, tmp_path / "gate") as terminal:
        terminal.wait_for("GPU 0")
        terminal.hang_up()
        assert terminal.process.wait(30) == 0


def test_ctrl_z_and_fg(job):
    with Terminal(
        ["bash", "--norc", "--noediting"], environment=job.environment | {"PS1": "ready> "}
    ) as terminal:
        terminal.press(" ".join(PERFMON) + "\n")
        terminal.wait_for("GPU 0")
        terminal.press("\x1a")
        terminal.wait_for("Stopped")
        assert terminal.is_restored()
        terminal.press("clear; fg\n")
        terminal.wait_for("GPU 0", "Timeline", lambda text: "Stopped" not in text)
        terminal.press("?")
        terminal.wait_for("Help")


def test_kill_stop_and_fg(job):
    with Terminal(["bash", "--norc", "--noediting"], environment=job.environment | {"PS1": "$ "}) as terminal:
        terminal.press(" ".join(PERFMON) + "\n")
        terminal.wait_for("GPU 0", "quit")
        (perfmon,) = psutil.Process(terminal.process.pid).children()
        perfmon.suspend()
        terminal.wait_for("Stopped")
        terminal.press("clear; fg\n")
        # A frame that was on its way may come first, and keys are dropped until the terminal is taken again.
        terminal.wait_for(lambda _: terminal.output.count(b"\x1b[?1049h") == 2)
        terminal.wait_for("GPU 0", "Timeline", "quit", lambda text: "Stopped" not in text)
        terminal.press("?")  # with no newline, so a terminal in line mode would keep it
        terminal.wait_for("Help")
        terminal.press("q")
        wait_for(lambda: terminal.read() or not is_running(perfmon))
        assert terminal.is_restored()


def test_ctrl_z_with_no_shell_to_resume_it_does_not_freeze(job):
    with dashboard(job) as terminal:
        terminal.wait_for("GPU 0", "quit")
        terminal.press("\x1a")
        terminal.wait_for(lambda _: terminal.output.count(b"\x1b[?1049h") == 2)
        terminal.wait_for(lambda _: not terminal.is_restored(), "GPU 0")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()


def test_it_leaves_no_signal_handler_and_no_thread_behind(job):
    code = """
import signal, sys, threading
from perfmon.cli.main import perfmon
handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
before = handlers()
perfmon([], standalone_mode=False)
print("handlers", "kept" if handlers() == before else "changed", "threads", threading.enumerate()[1:])
"""
    with Terminal([sys.executable, "-c", code], environment=job.environment) as terminal:
        terminal.wait_for("GPU 0", "quit")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0
        assert b"handlers kept threads []" in terminal.output.rpartition(b"\x1b[?1049l")[2]


def test_quit_works_while_the_driver_hangs(job):
    with dashboard(job) as terminal:
        terminal.wait_for("HEALTHY")
        job.gpu(0).set_state(State.HUNG)
        assert "STALL" not in terminal.wait_for("hung")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0 and terminal.is_restored()


def test_no_child_outlives_a_kill(tmp_path):
    tools = vendor_tools.install(tmp_path, "sntilestat")
    with Terminal(PERFMON, environment=tools.environment) as terminal:
        terminal.wait_for("XRDU_0")
        tools.configure("sntilestat", fault="hang")
        children = psutil.Process(terminal.process.pid).children(recursive=True)
        terminal.process.kill()
        assert children
        wait_for(lambda: not any(map(is_running, children)))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_stray_bytes_mouse_moves_and_resizing_do_no_harm(job):
    with dashboard(job, environment={"COLUMNS": "40", "LINES": "10"}) as terminal:
        terminal.wait_for("HEALTHY", "Processes")
        terminal.press(b"\xff\xfe\xc3", *(f"\x1b[<35;{x};5M" for x in range(1, 90)))
        for size in [(20, 5), (200, 50), (33, 9), (1, 1), (80, 24)] * 8 + [(20, 5)]:
            terminal.resize(*size)
            terminal.read(0.01)
        terminal.wait_for(lambda text: "HEALTHY" in text.splitlines()[1])
        terminal.resize(100, 30)
        terminal.press("?")
        terminal.wait_for("Help", lambda text: text.splitlines()[1].endswith("╮"))


@pytest.mark.parametrize(
    ("environment", "unwanted"),
    [
        ({"TERM": "xterm"}, rb"38;[25];"),
        ({"TERM": "linux"}, rb"38;[25];"),
        ({"NO_COLOR": "1"}, rb"\x1b\[[0-9;]*\b(3[0-8]|9[0-7])(;\d+)*m"),
        ({"LANG": "C"}, rb"[\x80-\xff]"),
        ({"TERM": "dumb"}, rb"\x1b"),
    ],
)
def test_plainer_terminals(job, environment, unwanted):
    with dashboard(job, environment=environment, size=(120, 40)) as terminal:
        terminal.wait_for("HEALTHY", "GPU 0", "loader workers")
        assert not re.search(unwanted, terminal.output)


@pytest.mark.parametrize("multiplexer", ["tmux", "screen"])
def test_inside_a_multiplexer(job, tmp_path, multiplexer):
    if not shutil.which(multiplexer):
        pytest.skip(f"needs {multiplexer}")
    # Screen is setgid on some systems, which drops LD_LIBRARY_PATH.
    inner = [
        "env",
        *(f"{name}={value}" for name, value in job.environment.items()),
        *PERFMON,
        "--duration",
        "60",
    ]
    command = {
        "tmux": ["tmux", "-u", "-f", "/dev/null", "-S", tmp_path / "s", "new"],
        "screen": ["screen", "-U"],
    }
    (tmp_path / "screens").mkdir(0o700)
    with Terminal(
        [*command[multiplexer], *inner], environment={"SCREENDIR": str(tmp_path / "screens")}
    ) as terminal:
        terminal.wait_for("HEALTHY", "Timeline", "GPU 0")
        terminal.press("q")
        assert terminal.wait_for_exit() == 0


def test_with_no_input_it_prints_and_exits(job):
    with dashboard(job, stdin=subprocess.DEVNULL, controlling=False) as terminal:
        assert (
            terminal.wait_for_exit() == 0 and b"GPU 0" in terminal.output and b"\x1b" not in terminal.output
        )
