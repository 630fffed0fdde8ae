"""Every format of log. Where two read a file equally well, the earlier one has it."""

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
