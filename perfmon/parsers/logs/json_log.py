"""The reader of every log of JSON documents, each on one line or indented over many."""

from typing import Any

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.base import LogReader, NodeLog
from perfmon.parsers.logs.notes import Flaw
from perfmon.parsers.sntilestat_json import search
from perfmon.parsers.values import json_document
from perfmon.samples.devices import Gpus, Tiles

MAX_DOCUMENT_CHARACTERS = 4 << 20


class JsonLog(LogReader):
    """A subclass need only give `tool` and `read_document`."""

    def __init__(self, log: NodeLog) -> None:
        super().__init__(log)
        self._parts: list[str] = []  # of an indented document
        self._size = 0
        self._line = Line(0, "")
        self._damaged_line: int | None = None

    def read_document(self, document: Any) -> bool:
        """Call `add` with each interval in it. False if it is not this tool's."""
        raise NotImplementedError

    def add(self, reading: Gpus | Tiles, time: float | None = None, host: str | None = None) -> None:
        self.log.add_reading(self._line, reading, time, host, self._damaged_line)
        self._damaged_line = None

    def time_in(self, document: Any) -> float | None:
        return self._line.time(str(search(document, "timestamp", "time", "datetime", depth=1)))

    def read(self, line: Line) -> bool:
        text = line.text.rstrip()
        self._line = line
        if text in ("{", "[") and (not self._parts or text == self._parts[0]):
            if self._parts:
                self._note_damage(line)  # the one before was cut short
            self._parts, self._size = [text], 0
            return True
        if self._parts and text[:1] in ' \t"{}[]':
            return self._read_part(line, text)
        if "{" not in text:
            return False
        document = json_document(text)
        if document is not None:
            return self.read_document(document)
        if text.startswith(('{"', '[{"')):
            self._note_damage(line)
        return False

    def finish(self) -> None:
        if self._parts:
            self.log.notes.count(Flaw.CUT, self._line.number)

    def _read_part(self, line: Line, text: str) -> bool:
        self._parts.append(text)
        self._size += len(text) + 1
        if self._size > MAX_DOCUMENT_CHARACTERS:
            raise PerfmonError(f"line {line.number}: a JSON object runs on for more than 4 MiB")
        if not text.startswith(("}", "]")):
            return True
        document, self._parts = json_document("\n".join(self._parts)), []
        if document is None:
            self._note_damage(line)
            return True
        return self.read_document(document)

    def _note_damage(self, line: Line) -> None:
        self._damaged_line = self._damaged_line or line.number
        notes = self.log.notes
        notes.no_rows = notes.no_rows or f"the JSON that ends at line {line.number} is damaged"
