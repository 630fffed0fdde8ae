"""Tells from its first lines which tool a saved log comes from, and reads its intervals."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from perfmon.errors import PerfmonError
from perfmon.parsers import nvidia_logs, rocm_smi, sntilestat_logs
from perfmon.parsers.sntilestat_json import find_platform, find_tiles, search
from perfmon.parsers.values import json_document, number, words
from perfmon.parsers.vendor_lines import Interval, Line, Row, documents, rounds
from perfmon.samples.devices import Gpus, Tiles

LINES_TO_RECOGNISE = 200
LINES_KEPT_ABOVE = 3  # one of them may hold the first interval's time
ROCM_SECONDS = 1.0


def read_intervals(lines: Iterator[Line]) -> Iterator[Interval]:
    """Nothing, if no tool is recognised."""
    above: list[Line] = []
    for line in islice(lines, LINES_TO_RECOGNISE):
        dated = [earlier for earlier in above if _is_just_a_time(earlier)][-1:]
        if "{" not in line.text and (header := sntilestat_logs.csv_header(line)):
            return _expected(sntilestat_logs.read_csv(header, chain(dated, lines)), line)
        if not line.text.startswith(("{", "[{")) and sntilestat_logs.table_row(line):
            return sntilestat_logs.read_table(chain(above, [line], lines))
        if line.text.startswith("{") or line.text.rstrip() == "[" or json_document(line.text) is not None:
            return _read_json(chain(dated, [line], lines))
        if header := nvidia_logs.query_header(line):
            return _expected(nvidia_logs.read_query(header, chain(dated, lines)), line)
        if columns := nvidia_logs.monitor_header(line):
            return _expected(nvidia_logs.read_monitor(columns, lines), line)
        if line.text.strip():
            above = [*above, line][-LINES_KEPT_ABOVE:]
    return iter(())


def _expected(intervals: Iterator[Interval], header: Line) -> Iterator[Interval]:
    first = next(intervals, None)
    if first is None:
        raise PerfmonError(f"there are no readings under the header in line {header.number}")
    return chain([first], intervals)


def _is_just_a_time(line: Line) -> bool:
    return len(line.text) < 50 and "," not in line.text and line.time() is not None


def _read_json(lines: Iterable[Line]) -> Iterator[Interval]:
    platform, node, seconds = None, None, sntilestat_logs.SECONDS
    damaged, readable = None, False
    for line, whole, time_above in documents(lines):
        if whole is None:
            damaged = damaged or line.number
            continue
        readable = True
        # A list holds one interval's tiles, or a whole log that `jq -s` has gathered.
        gathered = isinstance(whole, list) and len(find_tiles(whole[:1])) != 1
        for document in whole if gathered else [whole]:
            time = line.time(str(search(document, "timestamp", "time", "datetime", depth=1))) or time_above
            if gpus := rocm_smi.parse_gpus(document):
                yield Interval(_with_processes(gpus, document), time, ROCM_SECONDS, damaged_line=damaged)
                damaged = None
            elif tiles := find_tiles(document):
                for group, _ in rounds(Row(tile.id, tile, None) for tile in tiles):
                    yield Interval(Tiles(tuple(group), seconds, platform), time, seconds, node, damaged)
                    damaged = None
            else:  # sntilestat's header
                platform = find_platform(document) or platform
                node = words(search(document, "hostname", "host", "node")) or node
                told = number(search(document, "interval", "intervalseconds", "intervalsec", "intervals"))
                seconds = told if told and 0 < told <= 86400 else seconds
    if damaged and not readable:
        raise PerfmonError(f"the JSON that ends at line {damaged} is damaged")


def _with_processes(gpus: Gpus, document: object) -> Gpus:
    """The JSON says how many GPUs a process uses but not which, so it can be placed only if it uses all."""
    processes = {
        process: count for process, count in rocm_smi.parse_processes(document).items() if count != 0
    }
    if not processes or any(count != len(gpus.gpus) for count in processes.values()):
        return gpus
    cards = frozenset(gpu.index for gpu in gpus.gpus)
    return rocm_smi.with_processes(gpus, processes, {process.pid: cards for process in processes})
