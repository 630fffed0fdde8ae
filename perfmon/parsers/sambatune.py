"""SambaTune's section_report.csv."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.errors import PerfmonError
from perfmon.parsers.logs.notes import Flaw, Notes
from perfmon.parsers.sheets import Line, Numbers, Sheet, key, read_sheet

SECONDS_IN = {"sec": 1.0, "s": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "us": 1e-6}


@dataclass(frozen=True)
class Section:
    """One section on one chip."""

    id: int
    chip: int | None
    type: str
    latency_seconds: float
    samples_per_second: float | None
    pcu_count: float | None
    pcu_utilization: float | None  # from 0 to 1
    pmu_count: float | None
    pmu_utilization: float | None
    bandwidths: dict[str, float | None]  # by the column's name, which holds the unit


@dataclass(frozen=True)
class SectionReport:
    sections: Sequence[Section]
    end_to_end_seconds: float
    samples_per_second: float | None


def parse_sections(text: str, notes: Notes | None = None) -> SectionReport | None:
    """None if this is no section report."""
    sheet = read_sheet(text, lambda keys: "sectionid" in keys and "sectiontype" in keys, notes)
    if sheet is None:
        return None
    columns = _Columns(sheet)
    ends = [line for line in sheet.lines if key(line.text("sectiontype")) in ("end2end", "endtoend")]
    lines = [line for line in sheet.lines if line not in ends[:2] and line.text("sectiontype")]
    for line in sheet.lines:
        if notes and not line.text("sectiontype"):  # such as a spreadsheet's total
            notes.count(Flaw.SKIPPED, line.number, "it has no section_type")
    if not ends:
        raise PerfmonError("cut short: expected an End2End row at the end of the section report")
    if len(ends) > 1:
        raise PerfmonError(f"line {ends[1].number}: expected one End2End row; give each report its own file")
    if not lines:
        raise PerfmonError("expected at least one section in the section report")
    end_to_end = columns.latency(ends[0])
    if not end_to_end:
        raise PerfmonError(f"line {ends[0].number}: the End2End latency is 0; save it with more decimals")
    sections = [columns.section(line) for line in lines]
    return SectionReport(sections, end_to_end, columns.figure(ends[0], "throughput"))


class _Columns:
    """Finds columns by part of their name, since the set differs between versions."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._bandwidths = [name for name in sheet.names if "ddr" in name or "pcie" in name]
        latencies = [(name, name.partition("latency")[2]) for name in sheet.names]
        timed = [(name, SECONDS_IN[unit]) for name, unit in latencies if unit in SECONDS_IN]
        if not timed:
            raise PerfmonError("expected a column 'measured latency (sec)' in the section report")
        self._latency, self._seconds = timed[0]
        self._numbers = Numbers(
            cell for line in sheet.lines for name, cell in line.cells.items() if name != "partitionid"
        )
        # SambaTune's pages call utilisation a percentage, but their example holds fractions.
        self._in_percent = any(
            (self.figure(line, part) or 0) > 1 for line in sheet.lines for part in ("pcuutil", "pmuutil")
        )

    def _cell(self, line: Line, part: str) -> str:
        return line.text(*(name for name in self._sheet.names if part in name))

    def figure(self, line: Line, part: str) -> float | None:
        return self._numbers.read(self._cell(line, part), line.number)

    def latency(self, line: Line) -> float:
        value = self._numbers.read(line.text(self._latency), line.number)
        if value is None:
            raise PerfmonError(f"line {line.number}: expected a latency")
        return value * self._seconds

    def _utilization(self, line: Line, part: str) -> float | None:
        value = self.figure(line, part)
        return value / 100 if value and (self._in_percent or "%" in self._cell(line, part)) else value

    def section(self, line: Line) -> Section:
        section_id, chip = self.figure(line, "sectionid"), self.figure(line, "chipid")
        if section_id is None:
            raise PerfmonError(f"line {line.number}: expected a section_id")
        return Section(
            id=int(section_id),
            chip=None if chip is None else int(chip),
            type=line.text("sectiontype"),
            latency_seconds=self.latency(line),
            samples_per_second=self.figure(line, "throughput"),
            pcu_count=self.figure(line, "pcucount"),
            pcu_utilization=self._utilization(line, "pcuutil"),
            pmu_count=self.figure(line, "pmucount"),
            pmu_utilization=self._utilization(line, "pmuutil"),
            bandwidths={
                self._sheet.names[name]: self._numbers.read(line.text(name), line.number)
                for name in self._bandwidths
            },
        )
