"""What a panel that scrolls has to show, before anyone knows which of its rows are in sight."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from perfmon.ui.lines import Line, Panel, window
from perfmon.ui.table import Table
from perfmon.words import Word

Item = TypeVar("Item")
SortKey = Callable[[Item], float | str]


class Kind(Word):
    NODE = "node"
    GPU = "gpu"
    RDU = "rdu"
    PROCESS = "process"
    WORKERS = "workers"  # the row that stands for one trainer's loader workers
    EPISODE = "episode"


class Target(NamedTuple):
    """Something that can be chosen and opened. It stays the same while its row moves."""

    kind: Kind
    name: str
    node: str = ""  # given by lists that span several nodes


class Row(NamedTuple):
    draw: Callable[[], Line]  # called only while the row is in sight: a job can have a thousand ranks
    targets: tuple[Target, ...] = ()  # from left to right, in columns of equal width


@dataclass(frozen=True)
class Listing:
    title: Line
    rows: Sequence[Row]
    heading: Sequence[Line] = ()  # stays put while the rows scroll; a table's header is its last line
    note: Line = field(default_factory=list)
    table: Table | None = None

    @property
    def targets(self) -> list[Target]:
        """In the order that ↓ visits them: down each column in turn."""
        columns = zip_longest(*(row.targets for row in self.rows))
        return list(dict.fromkeys(target for column in columns for target in column if target))

    def row_of(self, target: Target | None) -> int | None:
        return next((number for number, row in enumerate(self.rows) if target in row.targets), None)

    def framed(self, panel: Panel, height: int | None, chosen: Target | None = None) -> list[Line]:
        """With its own edges, for plain text. With no `height`, it takes as many lines as it needs."""
        count = len(self.rows)
        room = count if height is None else height - panel.edges - len(self.heading)
        shown = window(count, self.row_of(chosen) or 0, room)
        note = self.note
        if len(shown) < count:
            note = [(f"{len(shown)} of {count} · ", "dim"), *note]
        body = [*self.heading, *(self.rows[number].draw() for number in shown)]
        return panel.draw(self.title, body, height, note)


def plain_rows(lines: Iterable[Line]) -> list[Row]:
    return [Row(line.copy) for line in lines]


def sorted_by(items: Sequence[Item], keys: Mapping[str, SortKey[Item]], column: str | None) -> Sequence[Item]:
    """In the order of that column, or as they are if it has none."""
    if column is None or column not in keys:
        return items
    return sorted(items, key=keys[column])


def target_of(key: object) -> Target | None:
    """The target behind a row's key in `Choices` and `Drawn`, which is a kind and a name."""
    if isinstance(key, tuple) and key[0] in tuple(Kind):
        return Target(Kind(key[0]), key[1])
    return None
