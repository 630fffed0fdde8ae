"""`rocm-smi --json`, whose keys change between ROCm versions, and the text of `--showpidgpus`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from perfmon.parsers.values import amount, number, pci_address, percentage, process_id, words
from perfmon.samples.devices import Gpu, GpuDetail, GpuProcess, Gpus
from perfmon.units import MIB

SHARED_POWER_NOTE = "its power is counted with the rest of its package"

# In lower case, best first.
NAME = ("card series", "device name")
MEMORY_BUSY = ("gpu memory read/write activity (%)", "gpu memory use (%)")
POWER = ("average graphics package power (w)", "current socket graphics package power (w)")
TEMPERATURE = ("temperature (sensor edge) (c)", "temperature (sensor junction) (c)")
PCIE = "estimated maximum pcie bandwidth over the last second (mb/s)"

Card = Mapping[str, Any]


def amd_id(unique_id: str | None, address: str | None, index: int) -> str:
    """GPU-<hex> is how ROCR_VISIBLE_DEVICES names a GPU. Many Radeons have no such ID."""
    serial = re.fullmatch(r"(?:0x)?([0-9a-f]{1,16})", (unique_id or "").strip().lower())
    return f"GPU-{serial[1]:0>16}" if serial and int(serial[1], 16) else f"amd-{address or index}"


def _sections(document: object) -> dict[str, Card]:
    items = document.items() if isinstance(document, dict) else ()
    return {
        name.lower(): {key.lower(): value for key, value in section.items()}
        for name, section in items
        if isinstance(section, dict)
    }


def _cards(document: object) -> list[tuple[int, Card]]:
    sections = _sections(document).items()
    cards = [(int(name[4:]), card) for name, card in sections if re.fullmatch(r"card[0-9]{1,4}", name)]
    return sorted(cards, key=lambda pair: pair[0])


def parse_gpus(document: object) -> Gpus | None:
    """None if it lists no card. Processes are left unknown: see `with_processes`."""
    gpus = told_apart(_gpu(index, card) for index, card in _cards(document))
    driver = words(_sections(document).get("system", {}).get("driver version"))
    return Gpus(gpus, driver) if gpus else None


def _gpu(index: int, card: Card) -> Gpu:
    def first(keys: Sequence[str]) -> float | None:
        return next((value for key in keys if (value := number(card.get(key))) is not None), None)

    address = pci_address(card.get("pci bus"))
    names = (words(card.get(key)) for key in NAME)
    power = first(POWER)
    second_die = power == 0 or any("secondary" in str(card.get(key)).lower() for key in POWER)
    microjoules = number(card.get("accumulated energy (uj)"))
    return Gpu(
        amd_id(words(card.get("unique id")), address, index),
        index,
        name=next((name for name in names if name and not name.startswith("0x")), None),
        vendor="amd",
        pci_address=address,
        note=SHARED_POWER_NOTE if second_die else None,
        sm_percent=percentage(card.get("gpu use (%)")),
        memory_busy_percent=percentage(first(MEMORY_BUSY)),
        memory_used_bytes=amount(card.get("vram total used memory (b)")),
        memory_total_bytes=amount(card.get("vram total memory (b)")),
        power_watts=power or None,
        power_limit_watts=number(card.get("max graphics package power (w)")) or None,
        energy_joules=round(microjoules / 1e6) if microjoules else None,
        temperature_celsius=first(TEMPERATURE),
        sm_clock_mhz=amount(card.get("sclk clock speed:")),
        memory_clock_mhz=amount(card.get("mclk clock speed:")),
    )


def told_apart(gpus: Iterable[Gpu]) -> tuple[Gpu, ...]:
    """Partitions of one package share its ID, address and power sensor."""
    distinct: dict[str, Gpu] = {}
    addresses: set[str | None] = set()
    for gpu in gpus:
        if gpu.pci_address and gpu.pci_address in addresses:
            gpu = replace(gpu, power_watts=None, energy_joules=None, note=SHARED_POWER_NOTE)
        if gpu.id in distinct:
            gpu = replace(gpu, id=f"{gpu.id}/{gpu.index}")
        distinct[gpu.id] = gpu
        addresses.add(gpu.pci_address)
    return tuple(distinct.values())


def parse_processes(document: object) -> dict[GpuProcess, int | None]:
    """The processes of `--showpids`, each with how many GPUs it uses. It does not say which."""
    processes = {}
    for key, value in _sections(document).get("system", {}).items():
        cells = str(value).rsplit(",", 4)  # name, GPUs, VRAM, SDMA time, compute units
        if key.startswith("pid") and (pid := process_id(key[3:])) and len(cells) > 2:
            processes[GpuProcess(pid, amount(cells[2]), name=words(cells[0]))] = amount(cells[1])
    return processes


def parse_pid_gpus(text: str) -> dict[int, frozenset[int]]:
    """Each process's card numbers. With --json, the tool leaves this part out."""
    entries = re.findall(r"PID (\d{1,8}) is using \d+ DRM device\(s\)(?::((?:\s+\d{1,4}\b)*))?", text)
    return {int(pid): frozenset(map(int, cards.split())) for pid, cards in entries}


def with_processes(gpus: Gpus, processes: Iterable[GpuProcess], cards: Mapping[int, frozenset[int]]) -> Gpus:
    """A process's memory is a sum over its cards, so it is known only where it has one."""
    placed = [
        (own, process if len(own) == 1 else replace(process, memory_bytes=None))
        for process in processes
        if (own := cards.get(process.pid))
    ]
    each = (replace(gpu, processes=tuple(p for own, p in placed if gpu.index in own)) for gpu in gpus.gpus)
    return replace(gpus, gpus=tuple(each))


def parse_pcie(document: object) -> tuple[GpuDetail, ...]:
    """The traffic of `--showbw`, for the cards that measure it."""
    gpus = parse_gpus(document)
    rates = (number(card.get(PCIE)) for _, card in _cards(document))
    pairs = zip(gpus.gpus if gpus else (), rates, strict=False)
    return tuple(
        GpuDetail(gpu.id, pcie_bytes_per_second=round(rate * MIB)) for gpu, rate in pairs if rate is not None
    )
