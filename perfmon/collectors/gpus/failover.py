"""Lets exactly one of a source and its fallback report a vendor's GPUs."""

import asyncio

from perfmon.collectors.base import Absent


class Failover:
    """The preferred source and its fallback share one, as their `handover`."""

    def __init__(self, preferred: str) -> None:
        self._preferred = preferred
        self._works = False
        self._tried = asyncio.Event()
        self._fallback_reports = False

    def claim(self) -> bool:
        """The preferred source works. It may report once this is true: the fallback has stood down."""
        self._works = True
        self._tried.set()
        return not self._fallback_reports

    def release(self) -> None:
        """The preferred source is absent or has failed."""
        self._works = False
        self._tried.set()

    async def preferred_works(self) -> bool:
        """Waits for its first try, so that others can act in the same round."""
        await self._tried.wait()
        return self._works

    async def stand_in(self) -> None:
        """The fallback calls this before it reports. Raises Absent while it is not needed."""
        if await self.preferred_works():
            raise Absent(f"not needed: {self._preferred} works")
        self._fallback_reports = True

    def stand_down(self) -> None:
        self._fallback_reports = False
