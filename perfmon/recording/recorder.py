"""The Sink that keeps recent samples for rewinding and, when asked, writes them to a file."""

import logging
import os
from pathlib import Path

from perfmon.errors import PerfmonError
from perfmon.recording import lines
from perfmon.recording.history import History
from perfmon.recording.masking import without_secrets
from perfmon.recording.output import Output
from perfmon.samples import Sample, Tick


class Recorder:
    """`size_bytes`, `problem` and `capped` describe the latest file, also after `stop`."""

    def __init__(self, keep_seconds: float = 0) -> None:
        self.history = History(keep_seconds)
        self.path: Path | None = None  # set from `start` to `stop`
        self._keeps = keep_seconds > 0
        self._output: Output | None = None
        self._awaits_first_tick = False
        self.has_readings = False  # of a node, and not only news of a link or a collector

    @property
    def size_bytes(self) -> int:
        return self._output.size_bytes if self._output else 0

    @property
    def problem(self) -> str | None:
        """One line, with the file's name, while the disk is full or hung or if samples were lost."""
        return self._output.problem if self._output else None

    @property
    def capped(self) -> bool:
        """The file reached `max_bytes`, and nothing more goes into it."""
        return self._output.capped if self._output else False

    def add(self, sample: Sample) -> None:
        """Never waits for the disk and never raises."""
        if not (self._keeps or self.path):
            return
        if not self.has_readings and sample.node and sample.reading:
            self.has_readings = True
            if self._output:
                self._output.replace()
        self.history.add(sample, _line(sample))
        if self._awaits_first_tick and isinstance(sample.reading, Tick):
            self._awaits_first_tick = False
            self.history.cut()  # so that a new file can be played at once

    def start(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, max_bytes: int | None = None
    ) -> None:
        """Write the kept history to `path`, and then all that follows.

        A file is replaced only once there is a reading to put in it, so a failed start destroys nothing.
        """
        if self.path:
            raise PerfmonError(f"already recording to {self.path}")
        self.has_readings = self.has_readings and self._keeps
        self._output = Output(
            Path(path), overwrite, max_bytes, self.history.cut_if_due, spare=not self.has_readings
        )
        self.history.subscribe(self._output.put)
        self._awaits_first_tick = True
        self.path = self._output.path

    def stop(self) -> None:
        """Write what is left and close the file. Waits a few seconds at most for a hung disk."""
        if self.path and self._output:
            self.path = None
            self.history.unsubscribe()
            self._output.close()


def _line(sample: Sample) -> bytes:
    try:
        line = lines.encode(without_secrets(sample))
    except Exception as error:  # a collector's fault costs its sample, not the run
        logging.getLogger(__name__).exception("a sample from %s cannot be recorded", sample.source)
        return lines.encode(lines.gap(sample, f"a sample from {sample.source} was lost: {error}"))
    if len(line) > lines.MAX_LINE_BYTES:
        return lines.encode(lines.gap(sample, f"a sample from {sample.source} was too large to record"))
    return line
