"""The two ways in which metrics leave: an HTTP endpoint, and a file for node_exporter."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server, write_to_textfile

from perfmon.errors import PerfmonError

WRITE_SECONDS = 5.0
EXIT_SECONDS = 2.0  # for a write to a disk that has hung


@contextlib.contextmanager
def endpoint(registry: CollectorRegistry, host: str, port: int) -> Iterator[int]:
    """Gives the port, which the system chooses if `port` is 0."""
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "that is not a host's name"
        raise PerfmonError(f"cannot listen on {host[:60]} port {port}: {reason}") from error
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()


class Textfile:
    """Replaces a file every few seconds, on its own thread, since a disk may hang."""

    def __init__(self, registry: CollectorRegistry, path: Path, complain: Callable[[str], None]) -> None:
        self._registry, self._path, self._complain = registry, path, complain
        self._stopping = threading.Event()
        self._keeps_file = False
        self._thread = threading.Thread(target=self._keep_fresh, name="textfile", daemon=True)

    def start(self) -> None:
        if self._path.exists() and not self._is_ours():
            raise PerfmonError(f"{self._path} exists, and does not hold perfmon's metrics")
        if problem := self._write():
            raise PerfmonError(problem)
        self._thread.start()

    def stop(self, *, keep_file: bool) -> None:
        self._keeps_file = keep_file
        self._stopping.set()
        self._thread.join(EXIT_SECONDS)

    def _is_ours(self) -> bool:
        if not self._path.is_file():
            return False
        mark = b"# HELP perfmon_"
        with self._path.open("rb") as file:
            return file.read(len(mark)) in (mark, b"")

    def _keep_fresh(self) -> None:
        told = None
        while not self._stopping.wait(WRITE_SECONDS):
            problem = self._write()
            if problem and problem != told:
                self._complain(problem)
            told = problem
        if self._keeps_file:
            self._write()
        else:
            with contextlib.suppress(OSError):
                self._path.unlink()

    def _write(self) -> str | None:
        """Returns what went wrong."""
        try:
            write_to_textfile(str(self._path), self._registry)
        except OSError as error:
            return f"cannot write {self._path}: {error.strerror}"
        return None
