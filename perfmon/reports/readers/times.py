"""The little that saved `time` output tells."""

from perfmon.parsers.times import Times
from perfmon.reports.document import Document, Facts, Figure, Verdict, rows_of
from perfmon.reports.figures import digits, how_it_failed, ratio, seconds
from perfmon.units import size


def describe_times(times: Times, name: str) -> Document:
    cores = ratio(times.user + times.sys, times.real)
    figures = [
        Figure("Real time", times.real, seconds),
        Figure("User time", times.user, seconds),
        Figure("System time", times.sys, seconds),
        Figure("Busy cores", cores, digits),
        Figure("Peak memory", times.largest_resident_bytes, size),
    ]
    data = {
        "real_seconds": times.real,
        "user_seconds": times.user,
        "sys_seconds": times.sys,
        "peak_memory_bytes": times.largest_resident_bytes,
        "exit_status": times.exit_status,
    }
    failed = how_it_failed(times.exit_status)
    took = (
        f"The command {failed}, after {seconds(times.real)}"
        if failed
        else f"The run took {seconds(times.real)}"
    )
    busy = "" if cores is None else f", and its busy cores averaged {digits(cores)}"
    return Document(
        kind="time",
        title=name,
        subtitle="time",
        verdict=Verdict(
            f"{took}{busy}",
            advice="Try `perfmon run -- COMMAND` to learn what limits it.",
        ),
        blocks=[Facts("Times", [(figure.label, figure.show(figure.value)) for figure in figures])],
        data=data | {"findings": None},
        figures=figures,
        rows=rows_of([data]),
    )
