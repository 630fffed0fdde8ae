"""What perfmon costs beside nvitop, btop and htop: all at 1 s and 200x50, in one run, on the standard node.

python -m tests.benchmarks.cost [--seconds 30]

nvitop is installed into a scratch environment; btop and htop are used if they are on PATH.
CPU is the whole process tree's, as a share of one core, after a warm-up.
"""

import argparse
import contextlib
import re
import select
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from perfmon.recording.lines import decode
from perfmon.recording.pieces import packed_pieces
from perfmon.recording.reader import Recording
from tests.rigs import simgpu
from tests.rigs.terminal import Terminal
from tests.rigs.workloads import RIGS

SIZE = (200, 50)
WARM_SECONDS = 6
PERFMON = str(Path(sys.executable).with_name("perfmon"))
FIGURES = re.compile(rb"GiB|MiB")  # its first appearance counts as the first frame with figures
# Keys and clicks, each with words of the repaint that it must bring. A click is at a column and a row.
ANSWERS = (
    ("2", b"Processes"),
    ("t", "▾".encode()),
    ("o", b"by memory"),
    ("3", b"Events"),
    ("4", b"Ranks"),
    ("5", b"Collectors"),
    ("?", b"Go back 5 s"),
    ("?", b"Collectors"),
    ("1", b"SM busy"),
    ("\x1b[<0;{x};50M\x1b[<0;{x};50m", b"Events"),
    ("1", b"SM busy"),
    (" ", b"paused"),
    (" ", b"live"),
)


def tree(terminal):
    process = psutil.Process(terminal.process.pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(terminal):
    def used(process):
        reaped = process.cpu_times()
        return time.clock_gettime((~process.pid << 3) | 2) + reaped.children_user + reaped.children_system

    return sum(map(used, tree(terminal)))


def drain(terminals, seconds, until=lambda: False):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not until():
        ready = select.select([terminal.master for terminal in terminals], [], [], min(left, 0.5))[0]
        for terminal in terminals:
            if terminal.master in ready:
                terminal.read(0)


def side_by_side(commands, environment, seconds, warm_seconds=WARM_SECONDS):
    """By name: percent of a core, megabytes resident, and kilobytes a second of output."""
    with contextlib.ExitStack() as stack:
        running = {}
        for name, command in commands.items():
            running[name] = stack.enter_context(Terminal(command, SIZE, environment))
            drain(running.values(), 0.83)  # so that their ticks do not coincide
        drain(running.values(), warm_seconds)
        before = {name: (cpu_seconds(each), len(each.output)) for name, each in running.items()}
        drain(running.values(), seconds)
        return {
            name: (
                100 * (cpu_seconds(each) - before[name][0]) / seconds,
                sum(process.memory_info().rss for process in tree(each)) / 1e6,
                (len(each.output) - before[name][1]) / seconds / 1e3,
            )
            for name, each in running.items()
        }


def first_frame(command, environment, marker=b""):
    """perfmon's `marker` is drawn only by the app, which answers keys, and not while that loads."""
    with Terminal(command, SIZE, environment) as terminal:
        drain([terminal], 20, lambda: marker in terminal.output and FIGURES.search(terminal.output))
        return time.monotonic() - terminal.started


def key_delays(terminal):
    """From each key or click to its words. Each is pressed between ticks, which draw too."""
    events_tab = terminal.wait_for("events").splitlines()[-1].index("events") + 2
    delays = []
    for key, words in ANSWERS:
        terminal.read(1.1)
        drain([terminal], 0.2)
        before, began = len(terminal.output), time.monotonic()
        terminal.press(key.format(x=events_tab))
        drain([terminal], 2, lambda: words in terminal.output[before:])  # noqa: B023
        delays.append(time.monotonic() - began)
        drain([terminal], 0.3)
    return delays


def megabytes_a_day(path):
    """What the warm-up wrote counts once, as it does in a day, and the rest by its rate."""
    first, last = Recording(path).span()
    with open(path, "rb") as file:
        blocks = [(piece.offset, decode(piece.lines)) for piece in packed_pieces(file.fileno(), 0)]
    ends = [(after[0], samples[-1].time) for (_, samples), after in pairwise(blocks) if samples]
    size, warm = next(end for end in ends if end[1] >= first + WARM_SECONDS)
    return (size + (path.stat().st_size - size) / (last - warm) * 86400) / 1e6


@contextlib.contextmanager
def standard_node(environment, *options):
    command = [sys.executable, RIGS / "busy_node.py", *options]
    node = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, start_new_session=True)
    try:
        assert node.stdout.readline()
        yield
    finally:
        node.kill()  # its children die with it
        node.wait()


def install_nvitop(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "nvitop"], check=True, stderr=subprocess.DEVNULL)
    return folder / "bin/nvitop"


def show(title, figures):
    print(f"\n{title:34} CPU %   MB   kB/s")
    for name, (cpu, memory, output) in figures.items():
        print(f"  {name:30} {cpu:7.2f} {memory:5.1f} {output:6.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--nvitop", type=Path, help="one that is already installed")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = simgpu.make_node(folder, 8) | {"HOME": scratch}
        recording = folder / "run.jsonl.gz"
        nvitop = [args.nvitop or install_nvitop(folder / "peer"), "--monitor", "--interval", "1"]
        ours = {"perfmon": [PERFMON], "perfmon record": [PERFMON, "record", "--overwrite", recording]}
        (folder / ".config/btop").mkdir(parents=True)
        (folder / ".config/btop/btop.conf").write_text("update_ms = 1000\n")
        peers = {
            name: [name, *flags]
            for name, flags in (("btop", []), ("htop", ["-d", "10"]))
            if shutil.which(name)
        }
        everyone = {"nvitop": nvitop, **peers, **ours}

        def measure(title, commands):
            figures = side_by_side(commands, environment, args.seconds)
            show(title, figures)
            return figures, megabytes_a_day(recording)

        with standard_node(environment):
            healthy, healthy_day = measure("healthy", everyone)
            starts = [
                (first_frame(nvitop, environment), first_frame([PERFMON], environment, b"Timeline"))
                for _ in range(7)
            ]
            with Terminal([PERFMON], SIZE, environment) as terminal:
                drain([terminal], 3)
                keys = key_delays(terminal)
        with standard_node(environment, "--stalled"):
            stalled, stalled_day = measure("all 8 trainers stalled", everyone)
        with standard_node(environment, "--others", "20000"):
            crowded, _ = measure("20,000 other processes", ours)
    theirs, mine = (statistics.median(column) for column in zip(*starts, strict=True))
    print(f"\nfirst frame: nvitop {theirs * 1000:.0f} ms, perfmon {mine * 1000:.0f} ms\n")
    print("keys and clicks, ms:", *(f"{1000 * delay:.0f}" for delay in keys), "\n")
    checks = (
        ("dashboard CPU, healthy, over nvitop's", healthy["perfmon"][0] / healthy["nvitop"][0], 0.8),
        ("dashboard CPU, stalled, over nvitop's", stalled["perfmon"][0] / stalled["nvitop"][0], 1.2),
        ("recorder CPU over nvitop's", healthy["perfmon record"][0] / healthy["nvitop"][0], 0.25),
        ("dashboard MB", max(healthy["perfmon"][1], stalled["perfmon"][1]), 55),
        ("recorder MB", max(healthy["perfmon record"][1], stalled["perfmon record"][1]), 30),
        ("first frame over nvitop's", mine / theirs, 3.5),
        ("terminal output, kB/s", max(healthy["perfmon"][2], stalled["perfmon"][2]), 15),
        ("slowest key or click to repaint, ms", 1000 * max(keys), 50),
        ("CPU with ten times the processes, over before", crowded["perfmon"][0] / healthy["perfmon"][0], 1.5),
        ("recording, healthy, MB a day", healthy_day, 100),
        ("recording, stalled, MB a day", stalled_day, 100),
    )
    for name, figure, target in checks:
        print(f"{name:48} {figure:7.2f}  target {target:<4} {'' if figure <= target else 'MISSED'}")
    sys.exit(any(figure > target for _, figure, target in checks))


if __name__ == "__main__":
    main()
