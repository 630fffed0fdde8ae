"""Recognises a file by its content, and makes its report."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from perfmon.errors import PerfmonError
from perfmon.feeds.files import open_for_one_pass
from perfmon.feeds.part import part_of
from perfmon.feeds.vendor_logs import FOREIGN, LogFile
from perfmon.parsers.eacct import parse_eacct
from perfmon.parsers.ipm import LOG_TOO_LARGE, MAX_LOG_BYTES, parse_log
from perfmon.parsers.ipm_banner import parse_banner
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.sambatune import parse_sections
from perfmon.parsers.times import parse_times
from perfmon.recording.reader import is_recording
from perfmon.recording.source import Source
from perfmon.reports.document import Document, Facts, Row
from perfmon.reports.readers.eacct import describe_accounting
from perfmon.reports.readers.ipm import describe_profile
from perfmon.reports.readers.sambatune import describe_sections
from perfmon.reports.readers.times import describe_times
from perfmon.reports.recorded.cautions import CAUTION
from perfmon.reports.recorded.evaluation import Evaluation
from perfmon.reports.recorded.timeline import series_rows
from perfmon.samples import Sample
from perfmon.units import MIB

CHUNK_BYTES = 1 << 16
TEXT_LIMIT = 8 * MIB  # recordings, IPM's XML and vendors' logs are streamed, so they may be larger
SECTION_REPORT = "section_report.csv"
EXPECTED = (
    "expected a perfmon recording, a GPU or tile log, an IPM log or banner, "
    f"SambaTune's {SECTION_REPORT}, or the output of eacct or time -p"
)

# Wraps the samples of a source, as a progress bar does.
Reader = Callable[[Source], Iterable[Sample]]


def all_samples(source: Source) -> Iterable[Sample]:
    return source.samples()


def evaluate(
    paths: Sequence[Path],
    read: Reader = all_samples,
    columns: Sequence[str] | None = None,
    *,
    start: str | None = None,
    end: str | None = None,
) -> Document:
    """Several paths are the recordings of one run's nodes or tasks."""
    found = _open_part(paths, columns, start, end)
    if isinstance(found, Document):
        return found
    evaluation = Evaluation()
    for sample in read(found):
        evaluation.add(sample)
    return evaluation.document(paths[0].name)


def rows(
    paths: Sequence[Path],
    read: Reader = all_samples,
    columns: Sequence[str] | None = None,
    *,
    start: str | None = None,
    end: str | None = None,
) -> Iterable[Row]:
    """What goes into the CSV. A recording's rows are streamed."""
    found = _open_part(paths, columns, start, end)
    return found.rows if isinstance(found, Document) else series_rows(read(found))


def _open_part(
    paths: Sequence[Path], columns: Sequence[str] | None, start: str | None, end: str | None
) -> Document | Source:
    found = _open(paths, columns)
    if not isinstance(found, Document):
        return part_of(found, start, end)
    if start is not None or end is not None:
        raise PerfmonError(f"{paths[0]} holds only a run's totals, so it has no start or end to choose")
    return found


def _open(paths: Sequence[Path], columns: Sequence[str] | None) -> Document | Source:
    for path in paths:
        if document := None if columns or is_recording(path) else _read_profile(path):
            if len(paths) > 1:
                raise PerfmonError(
                    f"{path} is not a recording, so it cannot be joined: try `perfmon compare`"
                )
            return document
    try:
        return open_for_one_pass(paths, columns)
    except PerfmonError as error:
        if str(error).endswith(FOREIGN):
            large = any(path.stat().st_size > TEXT_LIMIT for path in paths)
            limit = f"; a banner or a table may be {TEXT_LIMIT // MIB} MiB at most" if large else ""
            raise PerfmonError(str(error).removesuffix(FOREIGN) + EXPECTED + limit) from error
        raise


def _read_profile(path: Path) -> Document | None:
    """None if it is none of the tools' files, and may be a vendor's log."""
    try:
        if path.is_dir():
            path = _find_section_report(path)
        with path.open("rb") as file:
            document = _recognise(file, path)
        if document is None and not path.is_file():  # a pipe cannot be read again
            raise PerfmonError(f"{EXPECTED}; a recording or a log must be a regular file")
    except OSError as error:
        raise PerfmonError(f"cannot read {path}: {error.strerror}") from error
    except PerfmonError as error:
        raise PerfmonError(f"{path}: {error}") from error
    return document


def _find_section_report(folder: Path) -> Path:
    for above in ("", "reports/", "*/reports/", "*/*/reports/"):
        found = sorted(folder.glob(above + SECTION_REPORT))
        if len(found) > 1:
            raise PerfmonError(f"holds {len(found)} section reports: name one, such as {found[0]}")
        if found:
            return found[0]
    raise PerfmonError(f"expected SambaTune's output in this folder, with reports/{SECTION_REPORT}")


def _recognise(file: BinaryIO, path: Path) -> Document | None:
    name = path.name
    head = file.read(CHUNK_BYTES)
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<") and (
        b"ipm_job_profile" in head or b"<!ENTITY" in head
    ):
        if path.stat().st_size > MAX_LOG_BYTES:
            raise PerfmonError(LOG_TOO_LARGE)
        return describe_profile(parse_log(_chunks(head.lstrip(), file)), name)
    data = head + file.read(TEXT_LIMIT)
    text = data.decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise PerfmonError(f"the file is empty; {EXPECTED}")
    if "\0" in text[:200]:
        raise PerfmonError(f"not UTF-8 text; {EXPECTED}")
    if len(data) > TEXT_LIMIT:
        return None
    notes = Notes()
    if profile := parse_banner(text, notes):
        return _with_note(describe_profile(profile, name), notes)
    if sections := parse_sections(text, notes):
        return _with_note(describe_sections(sections, name), notes)
    if steps := parse_eacct(text, notes):
        return _with_note(describe_accounting(steps, name), notes)
    return _read_times(text, path)


def _with_note(document: Document, notes: Notes) -> Document:
    if note := notes.text():
        document.blocks.insert(0, Facts(CAUTION, [(CAUTION, note)]))
        document.data["notes"] = [note]
    return document


def _read_times(text: str, path: Path) -> Document | None:
    """None also for a log of devices, which tells more than a `time` in the same job."""
    try:
        times = parse_times(text)
    except PerfmonError:
        if _is_log(path):
            return None
        raise
    return describe_times(times, path.name) if times and not _is_log(path) else None


def _is_log(path: Path) -> bool:
    """Whether it follows devices over time. Many a job prints nvidia-smi's table once or twice."""
    if not path.is_file():
        return False
    times = set()
    with contextlib.suppress(PerfmonError):
        for sample in LogFile(path).samples():
            times.add(sample.time)
            if len(times) > 2:
                return True
    return False


def _chunks(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    return itertools.chain([head], iter(partial(file.read, CHUNK_BYTES), b""))
