"""How this node's devices, NICs and NUMA nodes are joined. The vendors' tools run once."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from perfmon.collectors.accelerators import VENDORS
from perfmon.collectors.base import Absent, Collector, Failed, LatestReadings, Settings
from perfmon.collectors.system import procfs
from perfmon.model.devices import gpu_labels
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
        self, settings: Settings, board: LatestReadings, sysfs: Path = Path("/sys"), delay: float = 1.0
    ) -> None:
        """`delay` keeps the tools out of the first round, and lets the devices be found first."""
        super().__init__(settings, board)
        self._sysfs, self._delay = sysfs, delay
        self._gpus: dict[str, Gpu] = {}  # every one seen, so that a failing source changes nothing
        self._drivers: dict[str, str | None] = {}  # by each GPU's id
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
            self._gpus |= {gpu.id: gpu for gpu in reading.gpus}
            self._drivers |= {gpu.id: reading.driver for gpu in reading.gpus}
        for tiles in self.board.all(Tiles):
            self._rdus |= {tile.id.rpartition("/")[0]: tiles.platform for tile in tiles.tiles}
        return before != (len(self._gpus), len(self._rdus))

    async def _survey(self) -> Topology:
        self.notes.running(str(self._sysfs / "devices/system/node"))
        nodes = self._sysfs.glob("devices/system/node/node[0-9]*")
        numa_cores = dict(sorted((int(node.name[4:]), _read(node / "cpulist")) for node in nodes))
        endpoints: list[Endpoint] = []
        # The screen's labels, written without the space as the vendors' matrices write them.
        labels = {key: label.replace(" ", "") for key, label in gpu_labels([*self._gpus.values()]).items()}
        for vendor in dict.fromkeys(self._gpus[gpu_id].vendor for gpu_id in labels):
            if vendor not in self._told:
                self._told[vendor] = await self._ask(vendor)
            own = {
                label: self._gpus[key] for key, label in labels.items() if self._gpus[key].vendor == vendor
            }
            endpoints += self._join(own, self._told[vendor])
        endpoints += self._nics(endpoints)
        endpoints += [
            Endpoint(rdu.strip("/"), {}, rdu, platform) for rdu, platform in self._rdus.items() if rdu
        ]
        counts = [plural(len(endpoints), "device"), plural(len(numa_cores), "NUMA node")]
        self.notes.found = "; ".join([", ".join(counts), *self._problems])
        placed = tuple(self._placed(endpoint, numa_cores) for endpoint in endpoints)
        return Topology(placed, numa_cores, "; ".join(self._problems) or None)

    async def _ask(self, vendor: str) -> list[Endpoint]:
        ask = next((known.ask_for_links for known in VENDORS if known.name == vendor), None)
        if ask is None:
            return []
        try:
            return await asyncio.wait_for(ask(self.notes), TOOL_SECONDS)
        except (Absent, Failed) as error:
            self._problems.append(str(error))
        except asyncio.TimeoutError:
            self._problems.append(f"{vendor.upper()}'s tool gave no answer in {TOOL_SECONDS:g} s")
        return []

    def _join(self, gpus: dict[str, Gpu], told: list[Endpoint]) -> list[Endpoint]:
        """The tool's rows with what the collectors know of one vendor's GPUs, which are given by label."""
        rows = {endpoint.label: endpoint for endpoint in told}
        shared = Counter(gpu.pci_address for gpu in gpus.values())  # partitions have one address
        by_address = {row.pci_address: row.label for row in reversed(told) if row.pci_address}
        nics = [row for row in told if not row.label.startswith("GPU")]
        labels = {nic.label: nic.label for nic in nics}  # ours, by the tool's
        joined = []
        for label, gpu in gpus.items():
            theirs = f"GPU{gpu.index}"
            if by_address and gpu.pci_address and shared[gpu.pci_address] == 1:
                theirs = by_address.get(gpu.pci_address, "")
            labels[theirs] = label
            row = rows.get(theirs, Endpoint(label, {}))
            row = replace(row, label=label, id=gpu.id, name=gpu.name, pci_address=gpu.pci_address)
            joined.append(replace(row, driver=self._drivers[gpu.id]))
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
            node = amount(_read(self._sysfs / "bus/pci/devices" / address / "numa_node"))
        if node is None and len(numa_cores) == 1:
            (node,) = numa_cores
        cores = endpoint.cores or (None if node is None else numa_cores.get(node) or None)
        return replace(endpoint, pci_address=address, driver=driver, numa_node=node, cores=cores)


def _read(path: Path) -> str:
    return procfs.read_text(str(path)).strip()
