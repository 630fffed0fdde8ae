"""`perfmon.report`."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from perfmon.api import arguments
from perfmon.api.files import File, as_paths, refusing_bad_input
from perfmon.errors import PerfmonError
from perfmon.lessons.catalogue import file_or_lesson
from perfmon.reports import inputs
from perfmon.reports.render.data import render_json
from perfmon.reports.roofline import Given, add_roofline


class Report(dict[str, Any]):
    """A report's JSON, or an object within it. Its keys, which depend on its `kind`, are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the report has no {name!r} here, only {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def report(
    *files: File | Iterable[File],
    flop: float | None = None,
    bytes: float | None = None,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
    columns: Sequence[str] | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
) -> Report:
    """Say what limited a run, as `perfmon report --format json` does.

    Several files are the recordings of one run's nodes or tasks. The keywords place the run on a roofline:
    its totals of operations and bytes, and the machine's peaks per second. `columns` names those of a CSV
    log, as `--columns` does. `start` and `end` choose a part, in seconds or as `--start` takes them.
    Raises PerfmonError.
    """
    given = {"flop": flop, "bytes": bytes, "peak_flops": peak_flops, "peak_bandwidth": peak_bandwidth}
    amounts = [arguments.optional_number(name, value) for name, value in given.items()]
    columns = arguments.names("columns", columns)
    start, end = arguments.moment("start", start), arguments.moment("end", end)
    if not all(amount is None or 0 < amount < math.inf for amount in amounts):
        raise PerfmonError("flop, bytes, peak_flops and peak_bandwidth must be above 0")
    with refusing_bad_input():
        paths = [file_or_lesson(path) for path in as_paths(files)]
        document = inputs.evaluate(paths, columns=columns, start=start, end=end)
        add_roofline(document, Given(*amounts))
        found: Report = json.loads(render_json(document), object_hook=Report)
    return found
