"""The report of SambaTune's section report."""

import re
from collections.abc import Sequence

from perfmon.parsers.sambatune import Section, SectionReport
from perfmon.reports.document import Chart, Document, Facts, Figure, Share, Shares, Table, Verdict, rows_of
from perfmon.reports.figures import digits, metric, milliseconds, phrases, ratio
from perfmon.reports.readers.causes import ProfileCause
from perfmon.text import plural
from perfmon.units import number, share

FULL = 0.8  # of a chip's PCUs or PMUs
MUCH_OUTSIDE = 0.2  # above this, SambaTune's pages no longer call a run moderately host-bound


def describe_sections(report: SectionReport, name: str) -> Document:
    ranked = sorted(report.sections, key=lambda section: -section.latency_seconds)
    hot, whole = ranked[0], report.end_to_end_seconds
    # A section's chips work at the same time, so it lasts as long as its slowest chip.
    slowest = {section.id: section for section in reversed(ranked)}
    inside = sum(section.latency_seconds for section in slowest.values())
    outside = whole - inside if inside <= whole * 1.001 else None
    outside = outside and max(0.0, outside)
    hot_spot = Verdict(
        f"Section {hot.id} ({hot.type}) is the hot spot: {milliseconds(hot.latency_seconds)}",
        [
            f"{share(ratio(hot.latency_seconds, inside))} of the time in sections",
            f"PCUs {share(hot.pcu_utilization)} used",
            f"PMUs {share(hot.pmu_utilization)} used",
        ],
        _what_to_examine(hot, ranked),
        ProfileCause.SLOW_SECTION,
    )
    findings = [hot_spot]
    rows = [("End to end", f"{milliseconds(whole)} · {digits(report.samples_per_second)} samples/s")]
    parts = [Share("in sections", inside / whole, milliseconds(inside), useful=True)]
    if outside is None:
        rows.append(("Outside", f"cannot tell: the sections overlap, adding up to {milliseconds(inside)}"))
    else:
        parts.append(Share("outside any section", outside / whole, milliseconds(outside)))
        if outside / whole > MUCH_OUTSIDE:
            summary = f"{share(outside / whole)} of the time is outside any section"
            advice = "Examine host work, transfers, and program and argument loads; try a larger batch."
            findings.insert(
                int(outside < hot.latency_seconds),
                Verdict(summary, (), advice, ProfileCause.OUTSIDE_SECTIONS),
            )
    rows += [("Also", phrases([more.summary, *more.evidence, more.advice])) for more in findings[1:]]
    by_id = sorted(slowest.items())
    latencies = [(section_id, section.latency_seconds * 1000) for section_id, section in by_id]
    return Document(
        kind="sambatune",
        title=name,
        subtitle=f"SambaTune · {plural(len(slowest), 'section')}",
        verdict=findings[0],
        blocks=[
            *([Shares("Time", parts)] if outside is not None else []),
            Facts("The whole step", rows),
            *_tables(ranked),
            Chart("Latency by section", "section", "ms", {"latency": latencies}, bars=True),
        ],
        data={
            "findings": [finding.as_finding() for finding in findings],
            "slowest_section": hot.id,
            "end_to_end_seconds": whole,
            "in_sections_seconds": inside,
            "outside_sections_seconds": outside,
            "samples_per_second": report.samples_per_second,
            "sections": ranked,
        },
        figures=[
            Figure("End to end", whole, milliseconds),
            Figure("Samples/s", report.samples_per_second, metric),
            Figure("Outside sections", outside, milliseconds),
            *(
                Figure(f"Section {section.id} ({section.type})", section.latency_seconds, milliseconds)
                for section in ranked
                if slowest[section.id] is section
            ),
        ],
        rows=rows_of(
            [
                {key: value for key, value in vars(section).items() if key != "bandwidths"}
                | section.bandwidths
                for section in ranked
            ]
        ),
    )


def _ddr(section: Section) -> tuple[float, str]:
    """With its column's name: the total where there is one, or else the larger direction."""
    columns = section.bandwidths.items()
    return max(((value or 0, name) for name, value in columns if "ddr" in name.lower()), default=(0, ""))


def _short(column: str) -> str:
    return re.sub(r"(?i)measured | BW,?", "", column)


def _what_to_examine(hot: Section, sections: Sequence[Section]) -> str:
    if max(hot.pcu_utilization or 0, hot.pmu_utilization or 0) >= FULL:
        units = "PCUs" if (hot.pcu_utilization or 0) >= FULL else "PMUs"
        return f"Examine its resources: it nearly fills the {units}, so split it or add chips."
    traffic, column = _ddr(hot)
    if not traffic:
        return "Examine its DDR bandwidth, which this file lacks, then its slowest stage for congestion."
    if traffic >= max(_ddr(section)[0] for section in sections):
        return f"Examine its DDR traffic, the highest of any section ({_short(column)}: {digits(traffic)})."
    return "Examine its slowest stage for congestion: it has units to spare, and others draw more from DDR."


def _tables(ranked: Sequence[Section]) -> list[Table]:
    def units(count: float | None, used: float | None) -> str:
        return f"{number(count)} ({share(used)})"

    header = ("Section", "Type", "Chip", "Latency", "Samples/s", "PCUs", "PMUs")
    rows = [
        (
            str(section.id),
            section.type,
            number(section.chip),
            milliseconds(section.latency_seconds),
            digits(section.samples_per_second),
            units(section.pcu_count, section.pcu_utilization),
            units(section.pmu_count, section.pmu_utilization),
        )
        for section in ranked
    ]
    tables = [Table("Sections, slowest first", header, rows, words=2)]
    if names := [_short(name) for name in ranked[0].bandwidths]:
        traffic = [(str(section.id), *map(digits, section.bandwidths.values())) for section in ranked]
        tables.append(Table("Bandwidth", ("Section", *names), traffic))
    return tables
