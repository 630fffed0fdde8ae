"""EAR's job accounting: the tables of `eacct -j` and `eacct -l`, and their CSV."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from perfmon.errors import PerfmonError
from perfmon.parsers.job_output import UnendedLine, unlabelled_lines
from perfmon.parsers.logs.notes import Notes
from perfmon.parsers.sheets import Line, Numbers, Sheet, key, read_sheet

BATCH = "batch"
STEP_NAMES = {"sb": BATCH, "4294967291": BATCH, "4294967294": BATCH, "4294967292": "extern"}
JOULES_IN = {"j": 1.0, "kj": 1e3, "mj": 1e6, "wh": 3600.0, "kwh": 3.6e6}
TIME = ("times", "timesec", "time")
POWER = ("powerw", "powers", "dcnodepowerw", "dcnodepower")

_NAME = re.compile(r"(?:USER ID|(?:START|END) TIME|(?:DRAM|PKG|CARBON) \S+|\S+)(?: \(\S+\))?", re.I)
_JOB_STEP = re.compile(r"\d+-\w+")
_FREQUENCIES = re.compile(r"\d+[.,]\d+/\S+")


@dataclass(frozen=True)
class EarRow:
    """A step on one node, or the mean of its nodes. Only the energy is a total."""

    job: str
    step: str
    node: str | None
    nodes: int
    application: str
    seconds: float
    watts: float | None
    joules: float | None
    gflops: float | None
    memory_gbs: float | None
    cpi: float | None
    io_mbs: float | None
    mpi_percent: float | None
    gpu_percents: tuple[float, ...]


def parse_eacct(text: str, notes: Notes | None = None) -> list[EarRow] | None:
    """None if this is not eacct's output."""
    sheet = read_sheet(text, _is_header, notes) or _read_table(text, notes or Notes())
    if sheet is None:
        return None
    if not sheet.lines:
        raise PerfmonError("cut short: expected a row for each step below eacct's header")
    if {"timestamp", "iter", "iterations"} & sheet.names.keys():
        raise PerfmonError("these are EAR's loops; expected the steps, from eacct without -r")
    energy = next((name for name in sheet.names if name.startswith("energy") and name != "energytag"), "")
    if energy and energy.removeprefix("energy") not in JOULES_IN:
        raise PerfmonError(f"expected J, kJ, MJ, Wh or kWh as the unit in '{sheet.names[energy]}'")
    numbers = Numbers(cell for line in sheet.lines for cell in line.cells.values())
    return [_row(line, numbers, energy) for line in sheet.lines]


def _is_header(keys: Sequence[str]) -> bool:
    names = set(keys)
    return bool(names & {"jobid", "jobstep", "job"} and names & set(TIME) and names & set(POWER))


def _names(header: str) -> list[str]:
    return _NAME.findall(" ".join(header[:1000].split()))


def _read_table(text: str, notes: Notes) -> Sheet | None:
    lines = list(unlabelled_lines(text))
    headers = (_names(line.text) for line in lines if "job" in line.text.lower())
    names = next((names for names in headers if _is_header([key(name) for name in names])), None)
    if names is None:
        return None
    keys = [key(name) for name in names]
    rows = []
    for line in lines:
        number = line.number
        words = " ".join(line.text.split()).replace(" /", "/").replace("/ ", "/").split()
        cut = isinstance(line, UnendedLine)
        if words and (_JOB_STEP.fullmatch(words[0]) or (cut and words[0].rstrip("-").isdecimal())):
            cells = _align(words, keys)
            needed = (
                keys
                if cut
                else [name for name in keys if not name.startswith(("gpow", "gfreq", "gutil", "ggflops"))]
            )
            if len(cells) < len(needed):
                raise PerfmonError(f"line {number} is cut short: expected eacct's {len(keys)} columns")
            rows.append(Line(number, dict(zip(keys, cells, strict=False))))
        elif words and _names(line.text) != names:
            notes.skip(line)
    return Sheet(dict(zip(keys, names, strict=True)), rows)


def _align(words: list[str], keys: list[str]) -> list[str]:
    """An application's name may be any number of words. The frequencies, further on, show how many."""
    if "application" not in keys:
        return words
    first = keys.index("application")
    column = next((i for i, name in enumerate(keys) if name.startswith("avg")), None)
    found = next((i for i, word in enumerate(words) if i >= first and _FREQUENCIES.fullmatch(word)), None)
    extra = found - column if found and column else max(0, len(words) - len(keys))
    end = max(first, first + 1 + extra)
    return [*words[:first], " ".join(words[first:end]), *words[end:]]


def _row(line: Line, numbers: Numbers, energy: str) -> EarRow:
    def figure(*columns: str) -> float | None:
        return numbers.read(line.text(*columns), line.number)

    def identifier(text: str) -> str:
        """A spreadsheet may have grouped its digits, or given it decimals."""
        value = numbers.read(text, line.number) if text[:1].isdigit() else None
        return text.lower() if value is None else f"{value:.0f}"

    job, _, step = line.text("jobstep", "jobid", "job").partition("-")
    job, step = identifier(job), identifier(step or line.text("stepid", "step") or "0")
    seconds, watts = figure(*TIME), figure(*POWER) or None
    if seconds is None:
        raise PerfmonError(f"line {line.number}: expected the step's time")
    nodes = int(figure("nodes") or 1)
    joules = (figure(energy) or 0) * JOULES_IN[energy.removeprefix("energy")] if energy else 0
    # The CSV has no energy, and a short step's kilowatt-hours are rounded to 0.
    joules = joules or (watts or 0) * seconds * nodes
    # The CSV holds zeros, not dashes, where EAR's library was not loaded.
    profiled = figure("cpi") != 0
    gflops = figure("cpugflops", "gflops") or (figure("gflopsw") or 0) * (watts or 0)
    gpus = [figure(f"gpu{index}utilperc") for index in range(16) if figure(f"gpu{index}powerw")]
    gpus = gpus or [numbers.read(line.text("gutilgmem", "gutilgm").partition("/")[0], line.number)]
    return EarRow(
        job=job,
        step=STEP_NAMES.get(step, step),
        node=line.text("nodename", "node", "nodeid") or None,
        nodes=nodes,
        application=line.text("application", "jobname", "appname"),
        seconds=seconds,
        watts=watts,
        joules=joules or None,
        gflops=gflops or None,
        memory_gbs=figure("gbs", "memgbs") or None,
        cpi=figure("cpi") or None,
        io_mbs=figure("iombs") if profiled else None,
        mpi_percent=figure("mpi", "percmpi") if profiled else None,
        gpu_percents=tuple(percent for percent in gpus if profiled and percent is not None),
    )
