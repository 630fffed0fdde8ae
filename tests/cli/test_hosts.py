"""The real command through a real sshd on loopback."""

import contextlib
import os
import subprocess

import psutil
import pytest

import perfmon
from perfmon.recording.reader import Recording
from perfmon.samples import Tick
from tests.rigs.slurm import PERFMON
from tests.rigs.snapshots import is_live, link_of, nodes_of, until
from tests.rigs.sshd import loopback_sshd
from tests.rigs.waiting import wait_for


@pytest.fixture
def sshd(tmp_path):
    with loopback_sshd(tmp_path) as sshd:
        yield sshd


@contextlib.contextmanager
def viewing(sshd, hosts):
    argv = [PERFMON, "--json", "-i", "0.3", "--hosts", hosts]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, env=os.environ | sshd.environment, text=True, **pipes) as viewer:
        try:
            yield viewer
        finally:
            viewer.kill()


def run(sshd, *arguments, **variables):
    environment = os.environ | sshd.environment | variables
    return subprocess.run([PERFMON, *arguments], env=environment, capture_output=True, text=True, timeout=90)


def all_live(nodes):
    return all(map(is_live, nodes.values()))


def test_one_snapshot_of_every_host(sshd):
    nodes = nodes_of(run(sshd, "--json", "--once", "-i", "0.3", "--hosts", "gpu[01-02]").stdout)
    assert list(nodes) == ["gpu01", "gpu02"]
    assert all_live(nodes)
    wait_for(lambda: not sshd.agents())


def test_the_python_interface_follows_hosts_and_leaves_no_agent(sshd, monkeypatch):
    for name, value in sshd.environment.items():
        monkeypatch.setenv(name, value)
    for snapshot in perfmon.watch(0.3, duration=60, hosts=["gpu1", "gpu2"]):
        if all(node.host.cores for node in snapshot.nodes):
            break
    assert [node.name for node in snapshot.nodes if node.host.cores] == ["gpu1", "gpu2"]
    wait_for(lambda: not sshd.agents())


def test_many_hosts_go_into_one_recording_at_the_chosen_interval(sshd, tmp_path):
    path = tmp_path / "hosts.gz"
    done = run(sshd, "record", path, "-i", "0.25", "--duration", "5", "--hosts", "gpu1,gpu2")
    assert (done.returncode, done.stderr) == (0, "")
    ticks = {(s.node, s.reading.interval) for s in Recording(path).samples() if isinstance(s.reading, Tick)}
    assert ticks == {("", 0.25), ("gpu1", 0.25), ("gpu2", 0.25)}


def test_hosts_that_fail_say_why_while_the_rest_go_on(sshd):
    def settled(nodes):
        return is_live(nodes["gpu1"]) and all(
            link_of(n).get("message") != "connecting..." for n in nodes.values()
        )

    with viewing(sshd, "down1,gpu1,locked1") as viewer:
        nodes = until(viewer, settled)
    assert link_of(nodes["down1"])["message"].startswith("Connection refused")
    assert link_of(nodes["locked1"])["message"].startswith("Permission denied")


def test_a_refused_login_is_not_tried_again_as_soon_as_a_lost_host(sshd):
    with viewing(sshd, "locked1,many1,gpu1") as viewer:
        until(viewer, lambda nodes: is_live(nodes["gpu1"]))
        for _ in range(2):  # each takes a pause that the others would have had too
            (agent,) = sshd.agents()
            agent.kill()
            until(viewer, lambda nodes: link_of(nodes["gpu1"])["status"] == "failed")
            until(viewer, lambda nodes: link_of(nodes["gpu1"])["status"] == "ok")
    assert sshd.refusals() == 2


def test_it_reconnects(sshd):
    with viewing(sshd, "gpu1") as viewer:
        until(viewer, all_live)
        (agent,) = sshd.agents()
        sshd.stop()
        until(viewer, lambda nodes: link_of(nodes["gpu1"])["status"] == "failed")
        wait_for(lambda: not agent.is_running() or agent.status() == psutil.STATUS_ZOMBIE)
        sshd.start()
        until(viewer, all_live)


def test_a_killed_viewer_leaves_no_agent(sshd):
    with viewing(sshd, "gpu[1-2]") as viewer:
        until(viewer, all_live)
        assert len(sshd.agents()) == 2
    wait_for(lambda: not sshd.agents())


@pytest.mark.parametrize(
    ("hosts", "cause"),
    [
        ("down[1-3]", "cannot follow down1 or any other host: Connection refused, at 127.0.0.1 port "),
        ("many1", "cannot follow many1: Too many authentication failures, at 127.0.0.1 port "),
        ("new1", "cannot follow new1: Host key verification failed: run 'ssh new1' once by hand"),
        ("gpu1", "cannot follow gpu1: it has no command /missing/perfmon"),
        ("gpu[1-", "brackets do not pair up"),
        ("-V", "-V is not a host's name"),
        ("gpu[1-2049]", "1 to 2048 can be followed"),
        ("", "it names 0 hosts"),
    ],
)
def test_hosts_that_cannot_be_followed_get_one_line(sshd, hosts, cause):
    done = run(sshd, "--once", f"--hosts={hosts}", PERFMON_REMOTE="/missing/perfmon")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr
