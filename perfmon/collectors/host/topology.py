"""How this node's devices, NICs and NUMA nodes are joined. The vendors' tools run once."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.amd import rocm_smi
from perfmon.collectors.amd.amdgpu_files import read_value
from perfmon.collectors.base import Absent, Board, Collector, Failed, Settings
from perfmon.collectors.system import tools
from perfmon.parsers.topology import parse_nvidia_topology, parse_rocm_topology
from perfmon.parsers.values import amount, pci_address
from perfmon.samples import REPEAT_SECONDS
from perfmon.samples.devices import Gpu, Gpus, Tiles
from perfmon.samples.topology import Endpoint, Topology
from perfmon.text import plural

TOOL_SECONDS = 15.0


class TopologyCollector(Collector):
    name = "topology"
    stage = 1
    every = 2.0  # it only looks whether the devices have changed
    deadline = 4 * TOOL_SECONDS

    def __init__(
        self, settings: Settings, board: Board, sysfs: Path = Path("/sys"), delay: float = 1.0
    ) -> None:
        """`delay` keeps the tools out of the first round, and lets the devices be found first."""
        super().__init__(settings, board)
        self._sysfs, self._delay = sysfs, delay
        self._gpus: dict[
            str, tuple[Gpu, str | None]
        ] = {}  # with its driver; a failing source changes nothing
        self._rdus: dict[str, str | None] = {}  # with its platform
        self._told: dict[str, list[Endpoint]] = {}  # by each vendor's tool
        self._problems: list[str] = []
        self._topology: Topology | None = None
        self._repeat_at = 0.0

    async def read(self) -> Sequence[Topology]:
        if self._topology is None:
            await asyncio.sleep(self._delay)
        if self._note_devices() or self._topology is None:
            self._topology = await self._survey()
        elif time.monotonic() < self._repeat_at:
            return []
        self._repeat_at = time.monotonic() + REPEAT_SECONDS / 2
        return [self._topology]

    def _note_devices(self) -> bool:
        """Whether the board has any that are new."""
        before = len(self._gpus), len(self._rdus)
        for reading in self.board.all(Gpus):
            self._gpus |= {gpu.id: (gpu, reading.driver) for gpu in reading.gpus}
        for tiles in self.board.all(Tiles):
            self._rdus |= {tile.id.rpartition("/")[0]: tiles.platform for tile in tiles.tiles}
        return before != (len(self._gpus), len(self._rdus))

    async def _survey(self) -> Topology:
        self.notes.running(str(self._sysfs / "devices/system/node"))
        nodes = self._sysfs.glob("devices/system/node/node[0-9]*")
        numa_cores = dict(sorted((int(node.name[4:]), read_value(node / "cpulist")) for node in nodes))
        endpoints: list[Endpoint] = []
        vendors = sorted({gpu.vendor for gpu, _ in self._gpus.values()}, reverse=True)
        for vendor in vendors:
            if vendor not in self._told:
                self._told[vendor] = await self._ask(vendor)
            joined = self._join(vendor, self._told[vendor])
            endpoints += _relabelled(joined, vendor.upper()) if endpoints else joined
        endpoints += self._nics(endpoints)
        endpoints += [
            Endpoint(rdu.strip("/"), {}, rdu, platform) for rdu, platform in self._rdus.items() if rdu
        ]
        counts = [plural(len(endpoints), "device"), plural(len(numa_cores), "NUMA node")]
        self.notes.found = "; ".join([", ".join(counts), *self._problems])
        placed = tuple(self._placed(endpoint, numa_cores) for endpoint in endpoints)
        return Topology(placed, numa_cores, "; ".join(self._problems) or None)

    async def _ask(self, vendor: str) -> list[Endpoint]:
        try:
            return await asyncio.wait_for(
                self._ask_amd() if vendor == "amd" else self._ask_nvidia(), TOOL_SECONDS
            )
        except (Absent, Failed) as error:
            self._problems.append(str(error))
        except asyncio.TimeoutError:
            self._problems.append(f"{vendor.upper()}'s tool gave no answer in {TOOL_SECONDS:g} s")
        return []

    async def _ask_nvidia(self) -> list[Endpoint]:
        output = await tools.run([tools.find("nvidia-smi"), "topo", "-m"], self.notes)
        if endpoints := parse_nvidia_topology(output.stdout):
            return endpoints
        raise tools.not_understood(output, self.notes)

    async def _ask_amd(self) -> list[Endpoint]:
        tool = tools.find(rocm_smi.TOOL, rocm_smi.FOLDER)
        for flag in ("--showtopo", "--showtoponuma"):  # the first includes the second, where it works
            output = await tools.run([tool, "--showbus", flag], self.notes)
            endpoints = parse_rocm_topology(output.stdout)
            if any(endpoint.links or endpoint.numa_node is not None for endpoint in endpoints):
                return endpoints
        raise tools.not_understood(output, self.notes)

    def _join(self, vendor: str, told: list[Endpoint]) -> list[Endpoint]:
        """The tool's rows with what the collectors know, under the numbers that the screen shows."""
        gpus = {gpu.index: (gpu, driver) for gpu, driver in self._gpus.values() if gpu.vendor == vendor}
        rows = {endpoint.label: endpoint for endpoint in told}
        shared = Counter(gpu.pci_address for gpu, _ in gpus.values())  # partitions have one address
        by_address = {row.pci_address: row.label for row in reversed(told) if row.pci_address}
        labels = {row.label: row.label for row in told if not row.label.startswith("GPU")}  # NICs keep theirs
        nics, joined = [rows[label] for label in labels], []
        for index, (gpu, driver) in sorted(gpus.items()):
            label = theirs = f"GPU{index}"
            if by_address and gpu.pci_address and shared[gpu.pci_address] == 1:
                theirs = by_address.get(gpu.pci_address, "")
            labels[theirs] = label
            row = rows.get(theirs, Endpoint(label, {}))
            joined.append(
                replace(
                    row, label=label, id=gpu.id, name=gpu.name, driver=driver, pci_address=gpu.pci_address
                )
            )
        return [
            replace(row, links={labels[other]: link for other, link in row.links.items() if other in labels})
            for row in joined + nics
        ]

    def _nics(self, endpoints: list[Endpoint]) -> list[Endpoint]:
        """The InfiniBand and RoCE cards that no tool has listed."""
        listed = {endpoint.name or endpoint.label for endpoint in endpoints}
        names = sorted(path.name for path in self._sysfs.glob("class/infiniband/*"))
        return [Endpoint(name, {}) for name in names if name not in listed]

    def _placed(self, endpoint: Endpoint, numa_cores: dict[int, str]) -> Endpoint:
        """With its PCI address, NUMA node and near cores from sysfs, where its tool gave none."""
        address, driver = endpoint.pci_address, endpoint.driver
        if endpoint.id is None:
            nic = self._sysfs / "class/infiniband" / (endpoint.name or endpoint.label)
            address = pci_address((nic / "device").resolve().name)
            driver = (nic / "device/driver").resolve().name if (nic / "device/driver").exists() else None
        node = endpoint.numa_node
        if node is None and address:
            node = amount(read_value(self._sysfs / "bus/pci/devices" / address / "numa_node"))
        if node is None and len(numa_cores) == 1:
            (node,) = numa_cores
        cores = endpoint.cores or (None if node is None else numa_cores.get(node) or None)
        return replace(endpoint, pci_address=address, driver=driver, numa_node=node, cores=cores)


def _relabelled(endpoints: list[Endpoint], prefix: str) -> list[Endpoint]:
    """A second vendor's GPU0 becomes AMD0, so that labels stay distinct."""

    def renamed(label: str) -> str:
        return label.replace("GPU", prefix, 1)

    return [
        replace(
            row, label=renamed(row.label), links={renamed(other): link for other, link in row.links.items()}
        )
        for row in endpoints
    ]
