"""`perfmon run` around real commands."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs.reporting import data, fits_one_screen
from tests.rigs.simgpu import make_node
from tests.rigs.waiting import wait_for

RUN = [sys.executable, "-m", "perfmon", "run"]
ROOT = Path(__file__).parents[2]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
# Prints the signals that it gets, up to SIGUSR2. They are real-time or far apart, so none merge.
LISTENER = """
import os, signal
heard = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR2, signal.SIGRTMIN}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print(os.getpid(), flush=True)
while (number := signal.sigwait(heard)) != signal.SIGUSR2:
    print(int(number), flush=True)
while signal.sigtimedwait(heard, 0.3):
    print("again", flush=True)
"""


def run(*arguments, **options):
    return subprocess.run([*RUN, *map(str, arguments)], capture_output=True, text=True, timeout=90, **options)


def python(code):
    return ("--", sys.executable, "-c", code)


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_streams_and_status_pass_through_and_the_times_come_first(tmp_path):
    done = run("sh", "-c", "cat; echo oops >&2; exit 3", input="hello", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (3, "hello")
    assert re.match(r"oops\nreal \d+\.\d\d\nuser \d+\.\d\d\nsys \d+\.\d\d\n.*exit status 3\n", done.stderr)
    assert fits_one_screen(done.stderr)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["TERM", "KILL", "INT", "SEGV", "PIPE"])
def test_death_by_a_signal_passes_through(name, tmp_path):
    done = run("sh", "-c", f"ulimit -c 0; kill -{name} $$", cwd=tmp_path)
    assert done.returncode == -signal.Signals[f"SIG{name}"]
    assert "Memory" in done.stderr


@pytest.mark.parametrize(
    "probe", [["env"], ["ls", "/proc/self/fd"], ["grep", "-E", "Sig(Blk|Ign)|Umask", "/proc/self/status"]]
)
def test_the_command_inherits_just_what_it_would_have(probe):
    environment = {"PATH": os.environ["PATH"], "BASH_FUNC_module%%": "() { :; }", "LANG": "C"}
    launch = ["env", "--ignore-signal=HUP,CHLD", "--block-signal=USR1"]
    with open(os.devnull) as extra:
        direct, watched = (
            subprocess.run(
                [*launch, *prefix, *probe],
                env=environment,
                pass_fds=[extra.fileno()],
                preexec_fn=lambda: os.close(0),
                capture_output=True,
            )
            for prefix in ([], RUN)
        )
    assert (watched.returncode, watched.stdout) == (0, direct.stdout)
    assert b"Memory" in watched.stderr and watched.stderr.isascii()


def test_a_command_that_cannot_start(tmp_path):
    (script := tmp_path / "script").write_text("echo no first line")
    assert [run(path).returncode for path in (tmp_path / "missing", script)] == [127, 126]
    assert run(tmp_path / "missing").stderr.count("\n") == 1
    script.chmod(0o755)
    assert run(script).stdout == "no first line\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_however_it_is_sent(send):
    with subprocess.Popen([*RUN, *python(LISTENER)], start_new_session=True, **PIPES) as process:
        process.stdout.readline()
        for number in (signal.SIGTERM, signal.SIGRTMIN, signal.SIGRTMIN):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        process.send_signal(signal.SIGUSR2)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (0, "")
    assert "Memory" in errors


def test_the_terminal_and_ctrl_c_are_the_commands():
    code = "import os; assert os.tcgetpgrp(0) == os.getpgrp()" + LISTENER
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(RUN[0], [*RUN, *python(code)])
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline().strip().isdigit()
        screen.write(b"\x03")
        assert screen.readline().strip().endswith(b"2")
        os.kill(pid, signal.SIGUSR2)
        assert screen.readline().startswith(b"real ")
        assert os.waitpid(pid, 0)[1] == 0


def test_the_command_outlives_perfmon(tmp_path):
    arguments = ["-o", tmp_path / "run", "sh", "-c", "echo $$; read line; echo $line"]
    with subprocess.Popen([*RUN, *arguments], **PIPES) as process:
        helpers = {int(process.stdout.readline())} ^ set(children(process.pid))
        process.kill()
        wait_for(lambda: all(map(has_ended, helpers)))
        assert process.communicate("alive\n")[0] == "alive\n"
    assert data("report", tmp_path / "run")["exit_status"] is None


def test_the_command_outlives_the_sampler():
    with subprocess.Popen(
        [*RUN, "sh", "-c", "trap 'exit 5' TERM; echo $$; while :; do sleep 0.1; done"], **PIPES
    ) as process:
        for helper in {int(process.stdout.readline())} ^ set(children(process.pid)):
            os.kill(helper, signal.SIGKILL)
            wait_for(lambda helper=helper: has_ended(helper))
        process.terminate()
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 5
    assert re.fullmatch(r"real .*\nuser .*\nsys .*\nperfmon: no report: .*\n", errors)


def test_no_file_is_overwritten_and_none_stops_the_command(tmp_path):
    (tmp_path / "run.perf").write_text("precious")
    (tmp_path / "asyncio.py").write_text("raise SystemExit")  # not to be taken for Python's own
    perfmon = [sys.executable, "-I", "-m", "perfmon", "run", "-o"]
    subprocess.run([*perfmon, "run.perf", "true"], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "run.perf").read_text() == "precious"
    assert data("report", tmp_path / "run-2.perf")["exit_status"] == 0
    done = run("-o", tmp_path / "missing" / "run", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "cannot record" in done.stderr and "Memory" in done.stderr


@pytest.mark.skipif(not os.path.exists("/usr/bin/time"), reason="needs GNU time")
def test_times_and_memory_agree_with_gnu_time(tmp_path):
    work = python("block = b'x' * (120 << 20); sum(range(5_000_000))")[1:]
    run(
        "-i",
        "60",
        "-o",
        tmp_path / "run",
        "/usr/bin/time",
        "-f",
        "%e %U %S %M",
        "-o",
        tmp_path / "time",
        *work,
    )
    real, user, system, kib = map(float, (tmp_path / "time").read_text().split())
    report = data("report", tmp_path / "run")
    assert report["real_seconds"] >= real
    assert (report["user_seconds"], report["sys_seconds"]) == pytest.approx((user, system), abs=0.04)
    assert report["peak_memory_bytes"] == pytest.approx(kib * 1024, rel=0.02)


def test_perfmons_own_size_is_not_the_commands(tmp_path):
    run("-o", tmp_path / "run", "true")
    assert data("report", tmp_path / "run")["peak_memory_bytes"] < 12 << 20


def test_workers_memory_adds_up_with_shared_pages_once(tmp_path):
    code = """
import os, time
shared = b"x" * (100 << 20)
for _ in range(3):
    if not os.fork():
        own = b"y" * (30 << 20)
        time.sleep(4)
        os._exit(0)
for _ in range(3):
    os.wait()
"""
    run("-i", "0.2", "-o", tmp_path / "run", *python(code))
    assert 190 << 20 < data("report", tmp_path / "run")["peak_memory_bytes"] < 220 << 20


def test_a_known_number_of_bytes_written(tmp_path):
    if subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path]).strip() == b"tmpfs":
        pytest.skip("the temporary folder is not on a disk")
    run("-o", tmp_path / "run", "sh", "-c", f"head -c 30000000 /dev/zero > {tmp_path}/zeros; true")
    assert data("report", tmp_path / "run")["storage"]["written_bytes"] == pytest.approx(30e6, rel=0.02)


@pytest.mark.skipif(not shutil.which("gcc"), reason="the simulated GPU needs a compiler")
def test_a_simulated_gpus_known_busy_time_and_energy(tmp_path):
    code = """
import os, time
from tests.rigs.simgpu import SimGpu
gpu = SimGpu()
gpu.set_owner(os.getpid())
time.sleep(1)
gpu.launch(2.5, load=0.5)
gpu.synchronize(spin=False)
time.sleep(0.5)
"""
    run("-o", tmp_path / "run", *python(code), env=os.environ | make_node(tmp_path / "gpus", 2), cwd=ROOT)
    report = data("report", tmp_path / "run")
    working, measured = report["gpu_time"][0]["device_hours"] * 3600, report["gpu_time"][0]["share"]
    assert working == pytest.approx(2.5, abs=0.35)
    idle_watts, limit_watts = 70, 700
    expected = idle_watts * working / measured + (limit_watts - idle_watts) * 2.5 * 0.5
    assert (len(report["gpus"]), report["energy_joules"]) == (1, pytest.approx(expected, rel=0.02))


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_counters_cover_descendants(tmp_path):
    touch = (
        f"{sys.executable} -c 'import mmap; m = mmap.mmap(-1, 80 << 20); m[::4096] = bytes(20480)'; exit 4"
    )
    assert run("--counters", "-o", tmp_path / "run", "sh", "-c", touch).returncode == 4
    report = data("report", tmp_path / "run")
    if report["counters"] is None:
        pytest.skip(report["notes"][0])
    assert report["counters"]["page-faults"] > 20480
    assert all(report["counters"][event] != 0 for event in ("cycles", "instructions", "context-switches"))


def test_without_perf_it_says_so():
    done = run("--counters", shutil.which("true"), env=os.environ | {"PATH": "/nowhere"})
    assert (done.returncode, "no perf on the PATH" in done.stderr) == (0, True)
