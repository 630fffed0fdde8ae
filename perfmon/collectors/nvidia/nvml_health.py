"""One NVIDIA GPU's error counters, PCIe link and Xid events. Any method that calls the driver may hang."""

import contextlib
import logging
import time
from collections import Counter
from typing import Any

import pynvml
from msgspec.structs import replace

from perfmon.collectors.nvidia.nvml_calls import Calls, Lost
from perfmon.collectors.nvidia.nvml_device import NvmlDevice
from perfmon.samples.health import DriverEvent, GpuHealth

# A program's own faults, such as an illegal address, and the clean-up after it. The GPU is sound.
APPLICATION_XIDS = frozenset({13, 31, 43, 45, 68, 109})
XID_MEANINGS = {
    48: "an uncorrected ECC error",
    63: "a memory row must be remapped",
    64: "a memory row could not be remapped",
    74: "an NVLink error",
    79: "it has fallen off the bus",
    92: "a high rate of corrected ECC errors",
    94: "a contained memory error",
    95: "an uncontained memory error",
    119: "its firmware does not answer",
    120: "a firmware error",
}
EVENTS_PER_READING = 64  # a sick GPU may raise them without end

LINK_COUNT_FIELD = 91
LINK_ERROR_FIELDS = (161, 162, 163)  # replays, recoveries and CRC errors, of the link in the field's scope
LINK_ERROR_COUNTERS = (0, 1, 2)  # the same, for a driver without those fields
OLDER_LINKS = 18  # the most that such a driver's GPUs have

log = logging.getLogger(__name__)


class NvmlHealth:
    def __init__(self, device: NvmlDevice) -> None:
        self._calls = Calls()
        self._device = device
        self._links: list[int] | None = None
        self._event_set: Any = None
        self._has_subscribed = False
        self._xids: Counter[int] = Counter()
        self._xid_times: dict[int, float] = {}

    def read(self) -> GpuHealth:
        """A GPU that is lost still has its events, which may say why."""
        handle = self._device.handle
        health = GpuHealth(self._device.identity.id)
        with contextlib.suppress(Lost):
            if handle is not None:
                self._subscribe(handle)
                health = self._counters(handle)
        with contextlib.suppress(Lost):
            self._take_events()
        now = time.monotonic()
        events = (
            DriverEvent(f"Xid {xid}", XID_MEANINGS.get(xid), count, round(now - self._xid_times[xid]))
            for xid, count in self._xids.items()
        )
        return replace(health, events=tuple(events))

    def _counters(self, handle: Any) -> GpuHealth:
        ask = self._calls.ask
        uncorrected = (pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC)
        if rows := ask("DeviceGetRemappedRows", handle):
            _, _, pending, failed = rows
        else:  # before Ampere, bad memory is retired by the page
            pending, failed = ask("DeviceGetRetiredPagesPendingStatus", handle), None
        return GpuHealth(
            self._device.identity.id,
            uncorrected_errors=ask("DeviceGetTotalEccErrors", handle, *uncorrected),
            remapping_pending=None if pending is None else bool(pending),
            remapping_failed=None if failed is None else bool(failed),
            pcie_width=ask("DeviceGetCurrPcieLinkWidth", handle),
            max_pcie_width=ask("DeviceGetMaxPcieLinkWidth", handle),
            pcie_generation=ask("DeviceGetCurrPcieLinkGeneration", handle),
            max_pcie_generation=ask("DeviceGetMaxPcieLinkGeneration", handle),
            link_errors=self._link_errors(handle),
        )

    def _link_errors(self, handle: Any) -> int | None:
        ask = self._calls.ask
        if self._links is None:
            self._links = self._find_links(handle)
        if not self._links:
            return None
        wanted = [(field, link) for link in self._links for field in LINK_ERROR_FIELDS]
        fields = ask("DeviceGetFieldValues", handle, wanted) or ()
        counts = [field.value.ullVal for field in fields if not field.nvmlReturn]
        if not counts:
            older = ((link, counter) for link in self._links for counter in LINK_ERROR_COUNTERS)
            answers = (ask("DeviceGetNvLinkErrorCounter", handle, *each) for each in older)
            counts = [count for count in answers if count is not None]
        if not counts:
            self._links = []
        return sum(counts) if counts else None

    def _find_links(self, handle: Any) -> list[int]:
        fields = self._calls.ask("DeviceGetFieldValues", handle, [LINK_COUNT_FIELD])
        if not fields or fields[0].nvmlReturn:
            return list(range(OLDER_LINKS))
        return list(range(min(fields[0].value.uiVal, pynvml.NVML_NVLINK_MAX_LINKS)))

    def _subscribe(self, handle: Any) -> None:
        """The driver keeps only the events that come after this."""
        if self._has_subscribed:
            return
        self._has_subscribed = True
        self._event_set = self._calls.ask("EventSetCreate")
        if self._event_set is not None:
            self._calls.ask(
                "DeviceRegisterEvents", handle, pynvml.nvmlEventTypeXidCriticalError, self._event_set
            )

    def _take_events(self) -> None:
        if self._event_set is None:
            return
        for _ in range(EVENTS_PER_READING):
            event = self._calls.ask("EventSetWait_v2", self._event_set, 0)
            if event is None:
                return
            xid = event.eventData
            log.info("GPU %d raised Xid %d", self._device.identity.index, xid)
            if xid not in APPLICATION_XIDS:
                self._xids[xid] += 1
                self._xid_times[xid] = time.monotonic()
