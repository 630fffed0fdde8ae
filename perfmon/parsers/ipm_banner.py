"""The text banner that IPM 2 and IPM 0.98 print at the end of a job's output."""

import math
import re
from collections.abc import Iterable

from perfmon.errors import PerfmonError
from perfmon.parsers.ipm import MOST_TEXT, Call, Profile, figure_of
from perfmon.parsers.job_output import Line, split_label
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.tables import is_blank
from perfmon.units import GIB

_OPENING = re.compile(r"##IPMv(\d+)[\d.]*", re.I)
_FIELD = re.compile(
    r"(mpi_tasks|wallclock|%comm|gflop/sec|mem \[gb\]|gbytes) ?: (\S+)(?: on (\d{1,9}) nodes)?", re.I
)
_SPREAD = re.compile(r"(wallclock|mpi|user|system)(?: ?:)? ([^\s:]+ \S+ \S+ \S+)", re.I)
_CALL = re.compile(r"(\w+) (\d\S*) (\d\S*) \d\S*")
_OLD_CALL = re.compile(r"(MPI_\w+) (\d\S*) (\d\S*) \d\S* \d\S*", re.I)


def parse_banner(text: str, notes: Notes | None = None) -> Profile | None:
    """None if there is no banner in `text`, which may be a job's whole output."""
    openings = list(_OPENING.finditer(text))
    if not openings:
        return None
    if len(openings) > 1:
        raise PerfmonError(f"holds {len(openings)} IPM banners; expected one run in each file")
    banner = _Banner(is_old=openings[0][1] == "0")
    following = text[openings[0].end() :].splitlines()[1:]
    first = text.count("\n", 0, openings[0].end()) + 2
    banner.read((Line(number, raw) for number, raw in enumerate(following, first)), notes or Notes())
    if not banner.is_whole():
        version = openings[0][0][len("##IPMv") :][:10]
        raise PerfmonError(
            f"cut short: expected an IPM {version} banner with its times, down to the closing ####"
        )
    return banner.profile()


class _Banner:
    def __init__(self, is_old: bool) -> None:
        self._is_old = is_old
        self._profile = Profile()
        self._fields: dict[str, float] = {}
        self._spreads: dict[str, list[float]] = {}  # total, mean, least and most
        self._heading = ""
        self._regions = 0
        self._closed = False

    def read(self, lines: Iterable[Line], notes: Notes) -> None:
        """Other output in the midst of the banner is counted in `notes`, since it may have spoilt a line."""
        for raw in lines:
            _, mark, rest = raw.text[:MOST_TEXT].partition("#")  # after any label of srun's
            line = " ".join(rest.split())
            is_region = line.partition(":")[0].strip().lower() == "region"
            # IPM 0.98 closes its summary, and may go on with a first region that is the whole run.
            if self._is_old and is_region and not self._regions:
                self._regions, self._closed = 1, False
            elif is_region or line.startswith("####"):
                self._closed = True
                if self._regions or not self._is_old:
                    return
            elif mark and not self._closed:
                self._read_line(line)
                if line.startswith("MPI_") and line.split()[0] not in self._profile.calls:
                    notes.skip(raw)
            elif not self._closed and not is_blank(split_label(raw)[1].text):
                notes.skip(raw)

    def _read_line(self, line: str) -> None:
        profile = self._profile
        label, _, value = (part.strip() for part in line.partition(":"))
        if label.lower() == "command":
            profile.command = re.sub(r" \((completed|running)\)$", "", value) if self._is_old else value
        elif label.lower() in ("%wall", "#calls"):
            self._heading = label.lower()
        elif spread := _SPREAD.fullmatch(line):
            name = spread[1].lower()
            self._spreads[self._heading + name] = [figure_of(word, name) for word in spread[2].split()]
        elif call := (_OLD_CALL if self._is_old else _CALL).fullmatch(line):
            profile.calls[call[1]] = Call(figure_of(call[2], call[1]), int(figure_of(call[3], call[1])))
        else:
            for name, figure, nodes in _FIELD.findall(line):
                self._fields.setdefault(name.lower(), figure_of(figure, name))
                profile.node_count = int(nodes) if nodes else profile.node_count

    def _is_terse(self) -> bool:
        return self._is_old and not self._regions and "%comm" in self._fields

    def is_whole(self) -> bool:
        """A pasted banner often lacks its closing line. It is whole if the calls add up."""
        counted = sum(call.count for call in self._profile.calls.values())
        has_ended = self._closed or counted >= self._spreads.get("#callsmpi", [math.inf])[0]
        has_times = self._is_terse() or {"wallclock", "mpi"} <= set(self._spreads)
        return has_ended and has_times and bool(self._fields.get("mpi_tasks")) and "wallclock" in self._fields

    def profile(self) -> Profile:
        profile, fields, spreads = self._profile, self._fields, self._spreads
        profile.rank_count, profile.wall_seconds = math.ceil(fields["mpi_tasks"]), fields["wallclock"]
        profile.memory_bytes = fields.get("mem [gb]", fields.get("gbytes", 0)) * GIB
        profile.gflops = fields.get("gflop/sec", 0)
        if self._is_terse():
            profile.is_terse = True
            mean = profile.wall_seconds * fields["%comm"] / 100
            profile.rank_seconds = profile.wall_seconds * profile.rank_count
            profile.mpi_seconds = mean * profile.rank_count
            profile.least_mpi_seconds = profile.most_mpi_seconds = mean
            return profile
        profile.rank_seconds = spreads["wallclock"][0]
        profile.mpi_seconds, _, profile.least_mpi_seconds, profile.most_mpi_seconds = spreads["mpi"]
        if {"user", "system"} <= set(spreads):
            profile.user_seconds, profile.sys_seconds = spreads["user"][0], spreads["system"][0]
        return profile
