"""One NVIDIA GPU's slow figures: PCIe and NVLink traffic and, through GPM, true activity."""

import math
import time
from typing import Any

import pynvml

from perfmon.collectors.nvidia.nvml_calls import Calls, Lost
from perfmon.collectors.nvidia.nvml_device import NvmlDevice
from perfmon.samples.devices import GpuDetail
from perfmon.units import MIB

# GPM's metric numbers. Activity is in percent and traffic in MiB/s.
SM, TENSOR, DRAM, FP64, FP32, FP16 = ACTIVITY = (2, 5, 10, 11, 12, 13)
PCIE_TX, PCIE_RX, LINK_RX, LINK_TX = TRAFFIC = (20, 21, 60, 61)
ALL_LINKS = 0xFFFFFFFF
LINK_FIELDS = [
    (pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, ALL_LINKS),
    (pynvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, ALL_LINKS),
]


class NvmlMeter:
    """Most of its figures are differences, so the first reading lacks them."""

    def __init__(self, device: NvmlDevice) -> None:
        self.calls = Calls()
        self._device = device
        self._buffers: list[Any] | None = None  # GPM's earlier and later sample; empty without GPM
        self._has_earlier = False
        self._counted: tuple[float, int, int] | None = None  # when, and the KiB received and sent

    def start(self, gpm: bool) -> None:
        """Take the counts that the first reading is measured from."""
        self.read(gpm, pcie=False)

    def read(self, gpm: bool, pcie: bool = True) -> GpuDetail | None:
        handle = self._device.handle
        if handle is None:
            return None
        try:
            self._has_earlier &= gpm
            metrics = self._gpm(handle) if gpm else {}
            traffic = {metric: metrics[metric] * MIB for metric in TRAFFIC if metric in metrics}
            if LINK_RX not in traffic:
                traffic |= self._link_traffic(handle)
            if PCIE_RX not in traffic and pcie:
                traffic |= self._pcie_traffic(handle)
        except Lost:
            self._has_earlier, self._counted = False, None
            return None
        rates = {metric: round(rate, -3) for metric, rate in traffic.items()}
        busy = {metric: round(metrics[metric], 1) for metric in ACTIVITY if metrics.get(metric, 101) <= 100}
        return GpuDetail(
            self._device.identity.id,
            pcie_rx_bytes_per_second=rates.get(PCIE_RX),
            pcie_tx_bytes_per_second=rates.get(PCIE_TX),
            link_rx_bytes_per_second=rates.get(LINK_RX),
            link_tx_bytes_per_second=rates.get(LINK_TX),
            sm_active_percent=busy.get(SM),
            tensor_active_percent=busy.get(TENSOR),
            float_active_percent=max((busy[p] for p in (FP16, FP32, FP64) if p in busy), default=None),
            dram_active_percent=busy.get(DRAM),
        )

    def _gpm(self, handle: Any) -> dict[int, float]:
        ask = self.calls.ask
        if self._buffers is None:
            support = ask("GpmQueryDeviceSupport", handle)
            buffers = (
                [ask("GpmSampleAlloc") for _ in range(2)] if support and support.isSupportedDevice else []
            )
            self._buffers = buffers if all(buffers) else []
        if not self._buffers:
            return {}
        self._buffers.reverse()
        had_earlier = self._has_earlier
        self._has_earlier = ask("GpmSampleGet", handle, self._buffers[1]) is not None
        if not (had_earlier and self._has_earlier):
            return {}
        wanted = ACTIVITY + TRAFFIC
        query = pynvml.c_nvmlGpmMetricsGet_t(pynvml.NVML_GPM_METRICS_GET_VERSION, len(wanted), *self._buffers)
        for slot, metric in enumerate(wanted):
            query.metrics[slot].metricId = metric
        if ask("GpmMetricsGet", query) is None:
            return {}
        answers = query.metrics[: len(wanted)]
        return {a.metricId: a.value for a in answers if not a.nvmlReturn and 0 <= a.value < math.inf}

    def _link_traffic(self, handle: Any) -> dict[int, float]:
        fields = self.calls.ask("DeviceGetFieldValues", handle, LINK_FIELDS)
        before, self._counted = self._counted, None
        if fields is None or any(field.nvmlReturn for field in fields):
            return {}
        now, received, sent = self._counted = time.monotonic(), fields[0].value.ullVal, fields[1].value.ullVal
        if before is None or received < before[1] or sent < before[2]:
            return {}
        scale = 1024 / (now - before[0])
        return {LINK_RX: (received - before[1]) * scale, LINK_TX: (sent - before[2]) * scale}

    def _pcie_traffic(self, handle: Any) -> dict[int, float]:
        """Each call measures for 20 ms. The byte counters are no help: they wrap between readings."""
        counters = {PCIE_RX: pynvml.NVML_PCIE_UTIL_RX_BYTES, PCIE_TX: pynvml.NVML_PCIE_UTIL_TX_BYTES}
        rates = {key: self.calls.ask("DeviceGetPcieThroughput", handle, way) for key, way in counters.items()}
        return {key: kib * 1024 for key, kib in rates.items() if kib is not None}
