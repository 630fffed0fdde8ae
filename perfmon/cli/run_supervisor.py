"""The parent of `perfmon run`'s command: it waits, passes signals on, and ends as the command did.

It runs as a script in a bare interpreter and imports next to nothing. The kernel counts the size
of the process that forks a command in the command's peak memory, and nothing that can fail in
sampling may fail here.

    run_supervisor.py SAMPLER_CODE COMMAND...

`perfmon run` starts it with Ctrl-C blocked, and says so with --unblock-interrupt before those.
"""

import errno
import os
import resource
import select
import signal
import sys
import time

SAMPLER_START_SECONDS = 3.0  # after this the command starts unwatched
REPORT_SECONDS = 15.0
WITNESS_SECONDS = 0.05  # Slurm signals a job's processes one after another
PR_SET_CHILD_SUBREAPER = 36
STARTED = b"+"  # tells the sampler that the command runs
UNBLOCK_INTERRUPT = "--unblock-interrupt"
# These keep their usual effect here, so that a shell sees the job stop and go on.
JOB_CONTROL = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT, signal.SIGSTOP}
AWAITED = signal.valid_signals() - JOB_CONTROL - {signal.SIGKILL}


def original_environment() -> dict[bytes, bytes]:
    """As it was given, before Python set a locale in it."""
    with open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in entries if name}


class Command:
    """Forked at once, but held before exec until `release`, so that the sampler sees all of it."""

    def __init__(self, argv: list[str]) -> None:
        environment = original_environment()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, no status is kept
        held, self._gate = _pipe()
        self._failure, failure = _pipe()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._gate)
            os.read(held, 1)  # returns also if the supervisor dies
            signal.signal(signal.SIGCHLD, on_child)
            _restore_signals(mask)
            error = _exec(argv, environment)
            os.write(failure, bytes([error]))
            os._exit(127)
        os.close(held)
        os.close(failure)

    def release(self) -> int | None:
        """The error number, if the command could not be started."""
        os.close(self._gate)
        failure = os.read(self._failure, 1)
        return failure[0] if failure else None


def _pipe() -> tuple[int, int]:
    """Never 0, 1 or 2, even where the caller has closed those."""
    ends = list(os.pipe())
    low = []
    for place in (0, 1):
        while ends[place] <= 2:
            low.append(ends[place])
            ends[place] = os.dup(ends[place])
    for descriptor in low:
        os.close(descriptor)
    return ends[0], ends[1]


def _restore_signals(mask: "set[int | signal.Signals]") -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _exec(argv: list[str], environment: dict[bytes, bytes]) -> int:
    try:
        os.execvpe(argv[0], argv, environment)
    except ValueError:  # an empty name
        return errno.ENOENT
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line
            return _exec(["/bin/sh", "-c", 'exec "$0" "$@"', *argv], environment)
        return error.errno or errno.ENOENT


def _let_go_of_descriptors(*kept: int, inherited_only: bool = False) -> None:
    """So that a pipe ends when the command closes it."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        try:
            if descriptor not in kept and (os.get_inheritable(descriptor) or not inherited_only):
                os.close(descriptor)
        except OSError:  # the listing's own
            continue


class Witness:
    """A second process in the command's group and cgroup. What it got too, the command got too.

    Ctrl-C and scancel reach every process, and passing those on would deliver them twice. A
    signal does not say how widely it was sent.
    """

    def __init__(self) -> None:
        questions, self._questions = _pipe()
        self._answers, answers = _pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _let_go_of_descriptors(questions, answers)
                while number := os.read(questions, 1):
                    os.write(answers, b"y" if signal.sigtimedwait([number[0]], WITNESS_SECONDS) else b"n")
            finally:
                os._exit(0)
        os.close(questions)
        os.close(answers)

    def also_got(self, number: int) -> bool:
        try:
            os.write(self._questions, bytes([number]))
        except OSError:
            return False
        return _read(self._answers, 2.0, 1) == b"y"


class Sampler:
    """In a session of its own, with no terminal. It is sent the result, and answers with the report."""

    def __init__(self, code: str, pid: int, argv: list[str]) -> None:
        results, self._results = _pipe()
        self._report, report = _pipe()
        self.pid = os.fork()  # conda's Python is built without posix_spawn's setsid
        if self.pid == 0:
            try:
                os.setsid()
                os.dup2(results, 0)
                os.dup2(report, 1)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                os.set_inheritable(2, True)  # if 2 was closed, dup2 had nothing to do
                os.execv(sys.executable, [sys.executable, "-c", code, str(pid), *argv])
            finally:
                os._exit(127)
        os.close(results)
        os.close(report)

    def wait_until_ready(self) -> None:
        _read(self._report, SAMPLER_START_SECONDS, 1)

    def tell_started(self) -> None:
        try:  # noqa: SIM105
            os.write(self._results, STARTED)
        except OSError:
            pass

    def report(self, *figures: float) -> bytes:
        try:
            os.write(self._results, " ".join(map(str, figures)).encode() + b"\n")
        except OSError:
            return b""
        return _read(self._report, REPORT_SECONDS, 1 << 20).lstrip(b"\0")


def _read(descriptor: int, seconds: float, most: int) -> bytes:
    """Until there are `most` bytes, the pipe ends or the time is up."""
    data, deadline = b"", time.monotonic() + seconds
    while len(data) < most and select.select([descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (more := os.read(descriptor, most - len(data))):
            break
        data += more
    return data


def _adopt_orphans() -> None:
    """A descendant whose parent ends becomes our child and not init's, so that the sampler finds it."""
    try:
        import ctypes  # only now that the command is forked, or it would count in its peak memory
    except ImportError:
        return
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _reap(pid: int, helpers: set[int]) -> tuple[int, resource.struct_rusage] | None:
    """Every child that has ended. The result is the command's status and usage, if it is one of them."""
    while True:
        ended, status, usage = os.wait4(-1, os.WNOHANG)
        if not ended:
            return None
        if ended == pid:
            return os.waitstatus_to_exitcode(status), usage
        helpers.discard(ended)


def _wait(pid: int, witness: Witness | None, helpers: set[int]) -> tuple[int, resource.struct_rusage]:
    while True:
        received = signal.sigwaitinfo(AWAITED)
        if received.si_signo == signal.SIGCHLD:
            if ending := _reap(pid, helpers):
                return ending
        elif received.si_pid != os.getpid():  # not the SIGPIPE of a question to a dead witness
            widely_sent = witness and witness.also_got(received.si_signo)
            if received.si_pid != pid and (not widely_sent or os.getpgid(pid) != os.getpgrp()):
                _signal(pid, received.si_signo)


def _signal(pid: int, number: int) -> None:
    try:  # noqa: SIM105 - contextlib is large
        os.kill(pid, number)
    except OSError:  # a setuid command
        pass


def _end_helper(pid: int) -> None:
    """One that is stuck in a driver may never end, so the wait is short."""
    _signal(pid, signal.SIGKILL)
    while not os.waitpid(pid, os.WNOHANG)[0] and signal.sigtimedwait([signal.SIGCHLD], 1.0):
        pass


def _say(text: bytes) -> None:
    """In one write, so that the reports of parallel tasks do not mingle."""
    try:  # noqa: SIM105
        os.write(2, text)
    except OSError:
        pass


def _end_like(status: int) -> None:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the core file is the command's
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def main(code: str, argv: list[str]) -> None:
    command = Command(argv)
    _let_go_of_descriptors(2, inherited_only=True)
    _adopt_orphans()
    witness = sampler = None
    try:
        witness = Witness()
        sampler = Sampler(code, command.pid, argv)
        sampler.wait_until_ready()
    except OSError:  # out of processes or descriptors: the command runs all the same
        pass
    helpers = {helper.pid for helper in (witness, sampler) if helper}
    began = time.monotonic()
    if error := command.release():
        _say(f"perfmon: cannot run {argv[0]!r}: {os.strerror(error)}\n".encode(errors="replace"))
        status = 127 if error == errno.ENOENT else 126
        os.waitpid(command.pid, 0)
        if sampler:
            sampler.report()
    else:
        if sampler:
            sampler.tell_started()
        status, usage = _wait(command.pid, witness, helpers)
        real = time.monotonic() - began
        sizes = (usage.ru_maxrss * 1024, usage.ru_inblock * 512, usage.ru_oublock * 512)
        report = sampler and sampler.report(status, real, usage.ru_utime, usage.ru_stime, *sizes)
        times = f"real {real:.2f}\nuser {usage.ru_utime:.2f}\nsys {usage.ru_stime:.2f}\n"
        _say(times.encode() + (report or b"perfmon: no report: the sampler stopped\n"))
    for helper in helpers:
        _end_helper(helper)
    _end_like(status)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # until the command exists, Ctrl-C simply ends this
    if arguments[0] == UNBLOCK_INTERRUPT:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        del arguments[0]
    main(arguments[0], arguments[1:])
