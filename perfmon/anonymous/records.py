"""Rebuilds samples from the fields that are allowed."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from perfmon.anonymous.fields import ALLOWED, Replacer
from perfmon.anonymous.names import StandIns
from perfmon.model.devices import natural_order
from perfmon.recording.reader import DISORDER_SECONDS
from perfmon.recording.source import Source
from perfmon.samples import Sample
from perfmon.samples.record import Record
from perfmon.samples.stacks import Frame


class Anonymised:
    """A Source, with stand-ins for the names in another."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._stand_ins = StandIns()
        # Nodes are shown in the order of their names, so their stand-ins are given out in that order.
        settled = source.span()[0] + DISORDER_SECONDS
        opening = takewhile(lambda sample: sample.time <= settled, source.samples())
        for node in sorted({sample.node for sample in opening if sample.node}, key=natural_order):
            self._stand_ins.node(node)

    def span(self) -> tuple[float, float]:
        return self._source.span()

    def samples(self, since: float | None = None) -> Iterator[Sample]:
        return (_rebuilt(sample, self._stand_ins) for sample in self._source.samples(since))


def _rebuilt(value: Any, stand_ins: StandIns) -> Any:
    if isinstance(value, tuple):
        return tuple(_rebuilt(each, stand_ins) for each in value)
    if not isinstance(value, Record):
        return value
    allowed = ALLOWED.get(type(value))
    if allowed is None:
        return None
    fields = {name: _rebuilt(getattr(value, name), stand_ins) for name in allowed.kept}
    for name, replacer in allowed.replaced.items():
        fields[name] = _replaced(getattr(value, name), replacer, stand_ins)
    return type(value)(**fields)


def _replaced(value: str | Frame | tuple[Any, ...] | None, replacer: Replacer, stand_ins: StandIns) -> Any:
    if isinstance(value, tuple):
        return tuple(replacer(stand_ins, each) for each in value)
    return replacer(stand_ins, value) if value else value
