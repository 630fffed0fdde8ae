"""Every format of log. Where two read a file equally well, the earlier one has it."""

import re

from perfmon.parsers.job_output import Line
from perfmon.parsers.logs.amd_smi import AmdSmiCsv, AmdSmiJson
from perfmon.parsers.logs.base import LogReader
from perfmon.parsers.logs.gpustat import Gpustat
from perfmon.parsers.logs.hl_smi import HlSmiCsv
from perfmon.parsers.logs.neuron_monitor import NeuronMonitor
from perfmon.parsers.logs.nvidia_monitors import Dmon, Pmon
from perfmon.parsers.logs.nvidia_query import NvidiaQuery
from perfmon.parsers.logs.nvidia_table import NvidiaTable
from perfmon.parsers.logs.rocm_json import RocmJson
from perfmon.parsers.logs.rocm_table import RocmTable
from perfmon.parsers.logs.sntilestat import TileJson, TileTable
from perfmon.parsers.logs.xpu_smi import XpuDump, XpuStats

FORMATS: tuple[type[LogReader], ...] = (
    TileJson,
    TileTable,
    RocmJson,
    RocmTable,
    AmdSmiJson,
    AmdSmiCsv,
    XpuDump,
    XpuStats,
    NeuronMonitor,
    HlSmiCsv,
    Gpustat,
    NvidiaTable,
    Dmon,
    Pmon,
    NvidiaQuery,  # last, since it also takes headers of people's own
)

_QUERY = "log with nvidia-smi --query-gpu=timestamp,index,utilization.gpu,power.draw --format=csv -l 1"
_NO_READING = "the tool read no GPU where the log was made"
# Files that people take for logs, by a line that tells them, with why they cannot be read.
_UNREAD = {
    r"=+ ?NVSMI LOG ?=+|<nvidia_smi_log>": f"the output of nvidia-smi -q is not read; {_QUERY}",
    r"# ?Entity +[A-Z]{4,5}\b": f"the output of dcgmi dmon is not read; {_QUERY}",
    r"GPU +(XCP +)?POWER +.*GFX": "amd-smi's plain table is not read; add --csv or --json",
    r"NVIDIA-SMI has failed|Failed to initialize NVML|No devices were found": _NO_READING,
    r"\b(nvidia|rocm|amd|xpu|hl)-smi: (command )?not found": _NO_READING,
    r"is not a valid field to query": "nvidia-smi refused the query, and logged nothing",
}
_UNREAD_SIGNS = {re.compile(sign): reason for sign, reason in _UNREAD.items()}


def why_unread(line: Line) -> str | None:
    """For a file that turns out to have no readings."""
    for sign, reason in _UNREAD_SIGNS.items():
        if found := sign.search(line.text[:200]):
            return f"line {line.number} ({found[0].strip('=')[:40]}): {reason}"
    return None
