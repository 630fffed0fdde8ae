"""IPM's MPI profiles: the XML log, read as a stream, and the text banner."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

from perfmon.errors import PerfmonError
from perfmon.text import clip
from perfmon.units import GIB

MOST_TEXT = 4096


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


def _figure(text: str | None, what: str) -> float:
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e30:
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
    try:
        for chunk in chunks:
            parser.Parse(chunk)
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
        self._depth = 0  # of regions: an outer region's figures include those of the regions in it

    def start(self, name: str, attributes: dict[str, str]) -> None:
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
        profile, attributes, text = self._profile, self._attributes, self._text.strip()
        if name == "hent":
            size = int(_figure(attributes.get("bytes", "0"), "a message's bytes"))
            seconds = _figure(text.partition(" ")[0], "a call's time")
            profile.calls[attributes.get("call", "")].seconds_by_size[size] += seconds
        elif name == "func" and self._depth <= 1:
            call = profile.calls[attributes.get("name", "")]
            call.seconds += _figure(text, "a call's time")
            call.count += int(_figure(attributes.get("count"), "a call's count"))
        elif name == "counter" and self._depth <= 1 and text.isdecimal():
            profile.counters[attributes.get("name", "")] += _figure(text, "a counter")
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
        number = int(_figure(self._task.get("mpi_rank"), "mpi_rank"))
        if number in self._ranks:
            raise PerfmonError(f"rank {number} appears twice")
        wall, mpi = _figure(perf.get("wtime"), "wtime"), _figure(perf.get("mtime"), "mtime")
        self._ranks[number] = Rank(number, self._host, wall, mpi)
        profile.rank_count = max(
            profile.rank_count, int(_figure(self._task.get("mpi_size", "0"), "mpi_size"))
        )
        profile.memory_bytes += _figure(perf.get("gbyte", "0"), "gbyte") * GIB
        if "utime" in perf and "stime" in perf:
            profile.user_seconds = (profile.user_seconds or 0) + _figure(perf["utime"], "utime")
            profile.sys_seconds = (profile.sys_seconds or 0) + _figure(perf["stime"], "stime")
        gflop = _figure(perf.get("gflop", "0"), "gflop")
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


_OPENING = re.compile(r"##IPMv\d", re.I)
_FIELD = re.compile(r"(mpi_tasks|wallclock|gflop/sec|mem \[gb\]) ?: (\S+)(?: on (\d{1,9}) nodes)?", re.I)
_CALL = re.compile(r"(\w+) (\d\S*) (\d\S*) \d\S*")


def parse_banner(text: str) -> Profile | None:
    """None if there is no banner in `text`, which may be a job's whole output."""
    openings = list(_OPENING.finditer(text))
    if not openings:
        return None
    if len(openings) > 1:
        raise PerfmonError(f"holds {len(openings)} IPM banners; expected one run in each file")
    profile = Profile()
    fields: dict[str, float] = {}
    tables: dict[str, list[float]] = {}  # total, mean, least and most
    closed = False
    heading = ""
    for raw in text[openings[0].end() :].splitlines()[1:]:
        _, mark, rest = raw[:MOST_TEXT].partition("#")  # after any label of srun's
        line = " ".join(rest.split())
        label, _, value = (part.strip() for part in line.partition(":"))
        label = label.lower()
        if closed := line.startswith("####") or label == "region":
            break
        if not mark:
            continue
        if label == "command":
            profile.command = value
        elif label in ("%wall", "#calls"):
            heading = label
        elif label in ("wallclock", "mpi") and len(value.split()) == 4:
            tables[heading + label] = [_figure(word, label) for word in value.split()]
        elif call := _CALL.fullmatch(line):
            profile.calls[call[1]] = Call(_figure(call[2], call[1]), int(_figure(call[3], call[1])))
        else:
            for name, figure, nodes in _FIELD.findall(line):
                fields.setdefault(name.lower(), _figure(figure, name))
                profile.node_count = int(nodes) if nodes else profile.node_count
    # A pasted banner often lacks its closing line. It is whole if the calls add up.
    counted = sum(call.count for call in profile.calls.values())
    whole = closed or counted >= tables.get("#callsmpi", [math.inf])[0]
    if not (
        whole and fields.get("mpi_tasks") and "wallclock" in fields and {"wallclock", "mpi"} <= set(tables)
    ):
        raise PerfmonError("cut short: expected an IPM 2 banner with its times, down to the closing ####")
    profile.rank_count, profile.wall_seconds = math.ceil(fields["mpi_tasks"]), fields["wallclock"]
    profile.memory_bytes, profile.gflops = fields.get("mem [gb]", 0) * GIB, fields.get("gflop/sec", 0)
    profile.rank_seconds = tables["wallclock"][0]
    profile.mpi_seconds, _, profile.least_mpi_seconds, profile.most_mpi_seconds = tables["mpi"]
    return profile
