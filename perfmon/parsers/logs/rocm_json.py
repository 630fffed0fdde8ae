"""`rocm-smi --json`, once or in a loop."""

from typing import Any

from perfmon.parsers import rocm_smi
from perfmon.parsers.logs.json_log import JsonLog
from perfmon.samples.devices import Gpus


class RocmJson(JsonLog):
    tool = "rocm-smi"

    def read_document(self, document: Any) -> bool:
        found = False
        for answer in document if isinstance(document, list) else [document]:  # `jq -s` gathers a whole log
            if gpus := rocm_smi.parse_gpus(answer):
                self.add(_with_processes(gpus, answer), self.time_in(answer))
                found = True
        return found


def _with_processes(gpus: Gpus, document: object) -> Gpus:
    """The JSON says how many GPUs a process uses but not which, so it can be placed only if it uses all."""
    processes = {
        process: count for process, count in rocm_smi.parse_processes(document).items() if count != 0
    }
    if not processes or any(count != len(gpus.gpus) for count in processes.values()):
        return gpus
    cards = frozenset(gpu.index for gpu in gpus.gpus)
    return rocm_smi.with_processes(gpus, processes, {process.pid: cards for process in processes})
