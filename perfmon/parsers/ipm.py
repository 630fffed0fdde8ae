"""IPM's MPI profiles, and their XML log, which is read as a stream."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

from perfmon.errors import PerfmonError
from perfmon.parsers.sheets import is_plausible
from perfmon.text import clip
from perfmon.units import GIB, MIB

MOST_TEXT = 4096
MAX_LOG_BYTES = GIB
MAX_TAG_BYTES = MIB  # the XML parser's time grows with the square of a tag's length
MAX_DEPTH = 100  # of elements. IPM nests 32 regions at most, and each takes two.
LOG_TOO_LARGE = f"the IPM log is larger than the limit of {MAX_LOG_BYTES // GIB} GiB; use its banner"


@dataclass(frozen=True)
class Rank:
    rank: int
    host: str
    wall_seconds: float
    mpi_seconds: float


@dataclass
class Call:
    seconds: float = 0.0
    count: int = 0
    seconds_by_size: dict[int, float] = field(default_factory=lambda: defaultdict(float))


@dataclass
class Profile:
    """Times are totals over the ranks, but for `wall_seconds`."""

    command: str = ""
    rank_count: int = 0
    node_count: int | None = None
    wall_seconds: float = 0.0
    rank_seconds: float = 0.0
    mpi_seconds: float = 0.0
    least_mpi_seconds: float = 0.0
    most_mpi_seconds: float = 0.0
    user_seconds: float | None = None
    sys_seconds: float | None = None
    memory_bytes: float = 0.0
    gflops: float = 0.0  # 0 unless IPM was built with PAPI
    ranks: list[Rank] | None = None  # the banner has none
    calls: dict[str, Call] = field(default_factory=lambda: defaultdict(Call))
    counters: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    is_terse: bool = False  # IPM 0.98's short banner has only the mean time in MPI


def figure_of(text: str | None, what: str) -> float:
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        value = math.nan
    if not is_plausible(value):
        raise PerfmonError(f"expected a number of 0 or more for {what}, found '{clip(text or '', 30)}'")
    return value


def parse_log(chunks: Iterable[bytes]) -> Profile:
    parser = expat.ParserCreate()
    log = _Log()
    parser.buffer_text = True
    parser.StartElementHandler = log.start
    parser.EndElementHandler = log.end
    parser.CharacterDataHandler = log.text
    parser.EntityDeclHandler = _refuse_entities
    size = 0
    try:
        for chunk in chunks:
            size += len(chunk)
            if size > MAX_LOG_BYTES:
                raise PerfmonError(LOG_TOO_LARGE)
            parser.Parse(chunk)
            if size - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise PerfmonError(f"a tag is longer than the limit of {MAX_TAG_BYTES // MIB} MiB")
    except (expat.ExpatError, PerfmonError, LookupError, ValueError) as error:
        reason = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise PerfmonError(f"line {parser.CurrentLineNumber} of the IPM log: {reason}") from error
    try:
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise PerfmonError("cut short: expected the IPM log to end with </ipm_job_profile>") from error
    return log.finish()


def _refuse_entities(*_: object) -> None:
    raise PerfmonError("entity declarations are refused, and IPM writes none")


class _Log:
    """Keeps one small record for each rank, and sums of everything else."""

    def __init__(self) -> None:
        self._profile = Profile()
        self._ranks: dict[int, Rank] = {}
        self._task: dict[str, str] = {}
        self._perf: dict[str, str] = {}
        self._attributes: dict[str, str] = {}
        self._host = self._text = ""
        self._open_elements = 0
        self._depth = 0  # of regions: an outer region's figures include those of the regions in it

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._open_elements += 1
        if self._open_elements > MAX_DEPTH:
            raise PerfmonError(f"its elements are nested deeper than the limit of {MAX_DEPTH}")
        self._attributes, self._text = attributes, ""
        if name == "task":
            self._task, self._perf, self._host = attributes, {}, ""
        elif name == "perf":
            self._perf = attributes
        elif name == "region":
            self._depth += 1

    def text(self, data: str) -> None:
        if len(self._text) < MOST_TEXT:
            self._text += data

    def end(self, name: str) -> None:
        self._open_elements -= 1
        profile, attributes, text = self._profile, self._attributes, self._text.strip()
        if name == "hent":
            size = int(figure_of(attributes.get("bytes", "0"), "a message's bytes"))
            seconds = figure_of(text.partition(" ")[0], "a call's time")
            profile.calls[attributes.get("call", "")].seconds_by_size[size] += seconds
        elif name == "func" and self._depth <= 1:
            call = profile.calls[attributes.get("name", "")]
            call.seconds += figure_of(text, "a call's time")
            call.count += int(figure_of(attributes.get("count"), "a call's count"))
        elif name == "counter" and self._depth <= 1 and text.isdecimal():
            profile.counters[attributes.get("name", "")] += figure_of(text, "a counter")
        elif name == "region":
            self._depth -= 1
        elif name == "host":
            self._host = text
        elif name == "cmdline":
            profile.command = profile.command or text
        elif name == "task":
            self._end_task()

    def _end_task(self) -> None:
        profile, perf = self._profile, self._perf
        number = int(figure_of(self._task.get("mpi_rank"), "mpi_rank"))
        if number in self._ranks:
            raise PerfmonError(f"rank {number} appears twice")
        wall, mpi = figure_of(perf.get("wtime"), "wtime"), figure_of(perf.get("mtime"), "mtime")
        self._ranks[number] = Rank(number, self._host, wall, mpi)
        profile.rank_count = max(
            profile.rank_count, int(figure_of(self._task.get("mpi_size", "0"), "mpi_size"))
        )
        profile.memory_bytes += figure_of(perf.get("gbyte", "0"), "gbyte") * GIB
        if "utime" in perf and "stime" in perf:
            profile.user_seconds = (profile.user_seconds or 0) + figure_of(perf["utime"], "utime")
            profile.sys_seconds = (profile.sys_seconds or 0) + figure_of(perf["stime"], "stime")
        gflop = figure_of(perf.get("gflop", "0"), "gflop")
        counted = self._task.get("ipm_version", "").startswith("0.")  # IPM 2 writes a rate here
        profile.gflops += gflop / wall if counted and wall else gflop

    def finish(self) -> Profile:
        profile = self._profile
        ranks = profile.ranks = [self._ranks[number] for number in sorted(self._ranks)]
        if len(ranks) < (profile.rank_count or 1):
            raise PerfmonError(
                f"cut short: expected {profile.rank_count or 'some'} ranks, found {len(ranks)}"
            )
        in_mpi = [rank.mpi_seconds for rank in ranks]
        profile.rank_count = len(ranks)
        profile.node_count = len({rank.host for rank in ranks if rank.host}) or None
        profile.wall_seconds = max(rank.wall_seconds for rank in ranks)
        profile.rank_seconds = sum(rank.wall_seconds for rank in ranks)
        profile.mpi_seconds = sum(in_mpi)
        profile.least_mpi_seconds, profile.most_mpi_seconds = min(in_mpi), max(in_mpi)
        return profile
