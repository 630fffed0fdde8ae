"""A job's own words on its progress: bars at the end of its output, and TensorBoard's events."""

import re
import struct
from typing import NamedTuple

from perfmon.parsers.values import without_colours
from perfmon.samples.progress import StepSource


class Bar(NamedTuple):
    source: StepSource
    label: str  # without its numbers, so that "Epoch 3" and "Epoch 4" are one bar
    step: int
    total: int | None
    of_epoch: bool


class Event(NamedTuple):
    step: int
    wall_time: float


# Epoch 3:  12%|█▏        | 1200/50000 [04:52<3:18:22,  4.10it/s, loss=0.3]
_TQDM = re.compile(
    r"(?:\d{1,3}%\|[^|]{0,400}\| *(?P<step>\d{1,12})/(?P<total>\d{1,12})"
    r"|(?<![\w./])(?P<open_step>\d{1,12})(?: ?[a-z]{1,8}|/\?))"
    r" \[[\d:]{5,12}(?:<[\d:?]{1,12})?, +[\d.?]{1,12} ?(?:s/(?P<slow_unit>\w+)|(?P<unit>\w+)/s)"
)
#  120/500 ━━━━━━━━━━━━━━━━━━━━ 38s 100ms/step, and before Keras 3: 120/500 [==>....] - ETA: 38s
_KERAS = re.compile(
    r" *(?P<step>\d{1,12})/(?P<total>\d{1,12}) (?:━+ .{1,24}/step|\[[=>.]+\] - (?:ETA|.{1,24}/step))"
)
_STEP_UNITS = re.compile(r"it|iters?|iterations?|steps?|batch(es)?|updates?", re.IGNORECASE)
_OTHER_WORK = re.compile(
    r"\W*(eval|val|test|sanity|predict|load|download|fetch|sav|writ|map|filter|tokeniz|epochs?\W*$)",
    re.IGNORECASE,
)
_LINE_LIMIT = 1000  # a bar fits a terminal's line

# A record is its length, a checksum and an Event, which begins with its wall time and its step.
_EVENT = re.compile(rb"\0{4}.{4}\x09(.{8})\x10([\x80-\xff]{0,8}[\x00-\x7f])", re.DOTALL)
_PLAUSIBLE_TIMES = (1e9, 1e10)  # from 2001 on; the bytes of an image may look like a record


def parse_bars(tail: str) -> list[Bar]:
    """The last state of each bar that may count training steps."""
    bars: dict[tuple[str, int | None], Bar] = {}
    for line in re.split(r"[\r\n\x08]+", without_colours(tail)):
        bar = _tqdm_bar(line[:_LINE_LIMIT]) or _keras_bar(line[:_LINE_LIMIT])
        if bar:
            bars[bar.label, bar.total] = bar
    return list(bars.values())


def _tqdm_bar(line: str) -> Bar | None:
    match = _TQDM.search(line)
    if not match or not _STEP_UNITS.fullmatch(match["unit"] or match["slow_unit"]):
        return None
    description = line[: match.start()]
    if _OTHER_WORK.match(description):
        return None
    # Only the first word, as people put the loss and the like into the description.
    word = re.search(r"[^\W\d]+", description)
    label = word[0] if word else ""
    of_epoch = "epoch" in description.lower()
    if match["open_step"]:
        return Bar(StepSource.TQDM, label, int(match["open_step"]), None, of_epoch)
    return Bar(StepSource.TQDM, label, int(match["step"]), int(match["total"]), of_epoch)


def _keras_bar(line: str) -> Bar | None:
    match = _KERAS.match(line)
    if not match:
        return None
    return Bar(StepSource.KERAS, "", int(match["step"]), int(match["total"]), of_epoch=True)


def parse_last_event(tail: bytes) -> Event | None:
    """The furthest step at the end of an event file. Figures logged by the epoch have lower ones."""
    events = []
    for match in _EVENT.finditer(tail):
        (wall_time,) = struct.unpack("<d", match[1])
        step = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(match[2]))
        if _PLAUSIBLE_TIMES[0] < wall_time < _PLAUSIBLE_TIMES[1]:
            events.append(Event(step, wall_time))
    return max(events, default=None)
