"""Follows hosts through OpenSSH, with one connection to each, made again when it is lost."""

import asyncio
import re
import resource
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from perfmon.collectors.base import Settings
from perfmon.collectors.system import children
from perfmon.errors import PerfmonError
from perfmon.feeds.links import Links, agent_script, run_carrier
from perfmon.feeds.wire import Unframer
from perfmon.parsers.hostlist import expand_hostlist
from perfmon.samples import CONNECTING, Sink

MAX_HOSTS = 2048  # each is an ssh process of a few megabytes
FILES_FOR_EACH_HOST, OTHER_FILES = 3, 100  # two pipes, and from Python 3.12 on a handle of the process
MAX_PAUSE_SECONDS = 15.0
REFUSED_PAUSE_SECONDS = 300.0  # repeated failed logins get people banned
STAGGER_SECONDS = 0.02
OPTIONS = (
    "BatchMode=yes",  # a prompt would have no terminal
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ControlMaster=no",  # it may use a shared connection, but leaves none behind
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "LogLevel=ERROR",
)
REFUSALS = ("Permission denied", "Too many authentication failures")
UNKNOWN_KEY = "Host key verification failed"
_HOST = re.compile(r"\w[\w.@:%-]*", re.ASCII)
# ssh names the place before the cause, which a row of the screen would then cut off.
_PLACE_FIRST = re.compile(
    r"(?:(?:ssh: connect to host|Received disconnect from) (\S+ port \d+)(?::\d+)?|(\S+@\S+)): (.+?)\.?"
)


async def follow_hosts(hostlist: str, settings: Settings, sink: Sink) -> str | None:
    """Runs until cancelled. Raises PerfmonError if no host at all can be followed."""
    return await _follow_all(_hosts(hostlist), None, settings, sink)


async def follow_job_hosts(job_id: str, hosts: Sequence[str], settings: Settings, sink: Sink) -> str | None:
    """The same for a job's nodes, each of which then shows that job first."""
    try:
        _check_hosts(hosts)
    except ValueError as error:
        raise PerfmonError(f"cannot follow job {job_id}: {error}; choose nodes with --hosts") from error
    return await _follow_all(hosts, job_id, settings, sink)


async def _follow_all(hosts: Sequence[str], job_id: str | None, settings: Settings, sink: Sink) -> str | None:
    _allow_open_files(len(hosts))
    links = Links(hosts, settings, sink)
    untried = set(hosts)

    def tried(host: str) -> None:
        untried.discard(host)
        if not untried and not links.heard:
            others = " or any other host" if hosts[1:] else ""
            raise PerfmonError(f"cannot follow {hosts[0]}{others}: {links.trouble(hosts[0]) or CONNECTING}")

    followers = (
        _follow(host, job_id, place * STAGGER_SECONDS, links, tried) for place, host in enumerate(hosts)
    )
    tasks = [asyncio.create_task(links.tick()), *map(asyncio.create_task, followers)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _allow_open_files(hosts: int) -> None:
    """The usual limit is 1,024, and a process may raise its own as far as the hard limit."""
    needed = FILES_FOR_EACH_HOST * hosts + OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if needed > hard:
        raise PerfmonError(f"{hosts} hosts need {needed} open files, and your limit is {hard} (ulimit -Hn)")
    if needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def _hosts(hostlist: str) -> list[str]:
    try:
        hosts = expand_hostlist(hostlist)
        _check_hosts(hosts)
    except ValueError as error:
        raise PerfmonError(f"cannot use the host list '{hostlist[:60]}': {error}") from error
    return hosts


def _check_hosts(hosts: Sequence[str]) -> None:
    if not 0 < len(hosts) <= MAX_HOSTS:
        raise ValueError(f"it names {len(hosts)} hosts, and 1 to {MAX_HOSTS} can be followed")
    if odd := next((host for host in hosts if not _HOST.fullmatch(host)), None):
        raise ValueError(f"{odd[:60]} is not a host's name")


async def _follow(
    host: str, job_id: str | None, pause: float, links: Links, tried: Callable[[str], None]
) -> None:
    while True:
        await asyncio.sleep(pause)
        began = time.monotonic()
        reason = await _connect(host, job_id, links)
        links.fail(host, reason)
        tried(host)
        if any(refusal in reason for refusal in REFUSALS):
            pause = REFUSED_PAUSE_SECONDS
        elif time.monotonic() - began > MAX_PAUSE_SECONDS:
            pause = 1.0
        else:
            pause = min(max(1.0, pause * 2), MAX_PAUSE_SECONDS)


async def _connect(host: str, job_id: str | None, links: Links) -> str:
    """Follow the host until the connection ends, and return why it did."""
    unframer = Unframer()

    def take(line: bytes) -> None:
        if samples := unframer.take(line):
            unframer.complaint = None
            links.deliver(host, samples)

    script = agent_script(replace(links.settings, job=job_id or links.settings.job))
    command = shlex.join(["exec", "sh", "-c", script])  # the login shell may be csh
    argv = ["ssh", "-T", "-x", "-a", *(f"-o{option}" for option in OPTIONS), "--", host, command]
    status = await run_carrier(argv, links.settings, take)
    if unframer.complaint:
        return _cause_first(unframer.complaint, host)
    return "the connection was lost" if status == 255 else f"it {children.how_it_ended(status)}"


def _cause_first(complaint: str, host: str) -> str:
    if complaint.startswith(UNKNOWN_KEY):
        return f"{UNKNOWN_KEY}: run 'ssh {host}' once by hand"
    match = _PLACE_FIRST.fullmatch(complaint)
    return f"{match[3]}, at {match[1] or match[2]}" if match else complaint.removeprefix("ssh: ")
