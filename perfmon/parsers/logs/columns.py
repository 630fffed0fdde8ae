"""What the columns of a GPU table mean. Every column goes by the name of nvidia-smi's field."""

import re
from collections.abc import Sequence
from functools import lru_cache

from perfmon.errors import PerfmonError
from perfmon.parsers.nvidia_smi import FIGURES, field_name

IGNORED = "-"  # a column that is understood, and of no use here
UNKNOWN = "?"

_GPU = r"(?:gpu|device|card)?"
_MEMORY = r"(?:mem|memory|vram|fb)"
_UTILISATION = r"(?:util|utili[sz]ation|usage|use|load|busy)"
# Names that people give to columns, in lower case and with nothing but letters.
_OWN_NAMES = {
    "timestamp": (
        r"timestamp|datetime|ts|(unix|epoch|wall|utc|iso|local|sample)(time(stamp)?|ts)"
        r"|(time(stamp)?|ts|datetime)(utc|iso|unix|epoch|local)"
    ),
    "date": r"date|day",
    "time": r"time|t|clock|elapsed(time)?|timeelapsed|seconds|secs?|elapsed(seconds|secs)|timeseconds",
    "host": r"host(name)?|node(name)?|machine|server",
    "index": rf"{_GPU}(index|idx|id|no|num|number)|gpu|device|card",
    "uuid": rf"{_GPU}uuid",
    "name": rf"{_GPU}(name|model)|modelname",
    "pci.bus_id": rf"{_GPU}(pci)?busid",
    "utilization.gpu": rf"(gpu|sm)?{_UTILISATION}(gpu)?|sm|volatilegpuutil",
    "utilization.memory": rf"{_GPU}{_MEMORY}(copy)?(util|utili[sz]ation)|(util|utili[sz]ation){_MEMORY}",
    "memory.used": rf"{_GPU}({_MEMORY}(used|usage|use)|used{_GPU}{_MEMORY})",
    "memory.total": rf"{_GPU}({_MEMORY}total|total{_GPU}{_MEMORY})",
    "power.draw": rf"{_GPU}(power|pwr)(draw|usage|consumption)?",
    "power.limit": rf"{_GPU}(power|pwr)(limit|cap)",
    "temperature.gpu": rf"{_GPU}(temp|temperature)(gpu)?",
    "clocks.sm": r"smclock|clocks?(current)?sm",
    "clocks.mem": rf"{_MEMORY}clock|clocks?(current)?{_MEMORY}",
    IGNORED: rf"{_GPU}({_MEMORY}free|free{_MEMORY}|fan(speed)?|serial)|",
}
_OWN_NAME_PATTERNS = {field: re.compile(pattern) for field, pattern in _OWN_NAMES.items()}
_NVIDIA_FIELD = re.compile(
    r"(accounting|c2c|clocks\w*|driver_model|encoder|enforced|fabric|fan|gom|gsp|inforom|memory|mig|module"
    r"|pcie?|platform|power\w*|protected_memory|remapped_rows|reset_status|retired_pages|temperature|utilization"
    r"|vgpu\w*)\.[\w.]+|count|serial|pstate|\w+_version|\w+_mode|display_\w+|compute_cap|gpu_recovery_action"
)
_READ = frozenset(
    {
        *FIGURES,
        *("memory.total", "memory.reserved", "power.limit", "enforced.power.limit", "mig.mode.current"),
        *("clocks.sm", "clocks.max.sm", "clocks.mem", "clocks_throttle_reasons.active", "driver_version"),
    }
)
_UNIT = re.compile(
    r"[\[(] ?([^\])]{0,20}?) ?[\])]|(%)"
    r"|(?<=[^a-z])(pct|perc|percent|[kmg]i?b|bytes|m?w|watts?|c|mhz|ms|s|sec|min)$"
)
_UNIT_NAMES = {"pct": "%", "perc": "%", "percent": "%", "watt": "w", "watts": "w", "bytes": "b"}
_ONE_OF_SEVERAL = re.compile(r"(?:gpu|card|device)[ _.-]?(\d{1,2})(?!\d)", re.IGNORECASE)


def unit_of(heading: str) -> str:
    """In lower case: `%` for `GPU util (%)`, `mib` for `mem_used_MiB`, or else empty."""
    found = _UNIT.search(heading.strip().lower())
    unit = next(filter(None, found.groups()), "") if found else ""
    return _UNIT_NAMES.get(unit, unit)


def squashed(heading: str) -> str:
    """Its letters and digits in lower case, so that `Vram Used` is `vram_used`."""
    return re.sub(r"[\W_]", "", heading).lower()


def gpu_of(heading: str) -> int | None:
    """In a table with columns for each GPU, as `gpu1_util`."""
    found = _ONE_OF_SEVERAL.search(heading)
    return int(found[1]) if found else None


@lru_cache(maxsize=1024)
def column_name(heading: str) -> str:
    """The field that a heading means, IGNORED or UNKNOWN. Empty for no heading."""
    if not heading or len(heading) > 100:
        return UNKNOWN if heading else ""
    name, unit = field_name(heading), unit_of(heading)
    if name in _READ:
        return name
    if name.startswith(("ecc.", "dramencryption.")):
        return IGNORED
    bare = _UNIT.sub("", _ONE_OF_SEVERAL.sub("gpu", heading).lower()).removeprefix("dcgm_fi_dev_")
    if re.search(r"\d|--|=", bare):  # a value, or a part of a command line
        return UNKNOWN
    letters = re.sub(r"[\W_]", "", bare)
    if letters == "gpu" and unit == "%":
        return "utilization.gpu"
    if re.fullmatch(_GPU + _MEMORY, letters) and unit.endswith("b"):
        return "memory.used"
    for field, pattern in _OWN_NAME_PATTERNS.items():
        if pattern.fullmatch(letters):
            return UNKNOWN if field.startswith("memory.") and unit == "%" else field
    return IGNORED if _NVIDIA_FIELD.fullmatch(name) else UNKNOWN


def named_columns(names: Sequence[str]) -> list[str]:
    """The fields for the names that a user gave."""
    fields = [column_name(name) for name in names]
    if FIGURES.isdisjoint(fields):
        raise PerfmonError("--columns names no figure; use nvidia-smi's names, as in index,utilization.gpu")
    return fields
