"""Says which GPU a row is about, in a log whose rows do not say. Rows come in the GPUs' order."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from msgspec.structs import replace

from perfmon.samples.devices import Gpu

MOST_GPUS = 64
# nvidia-smi dates each row as it reads that GPU. The rows of one interval are tens of milliseconds apart.
LONGEST_GAP_SECONDS = 0.25
USUAL_GAP_SECONDS = 0.05


def longest_gap_within_interval(times: Sequence[float]) -> float:
    """Judged from the times of a log's first rows."""
    gaps = sorted(abs(later - earlier) for earlier, later in pairwise(times))
    if len(times) > MOST_GPUS:  # surely several intervals, of which the longest may be pauses
        return min(LONGEST_GAP_SECONDS, gaps[-3] / 2)
    return min(LONGEST_GAP_SECONDS, max(USUAL_GAP_SECONDS, max(gaps, default=0) / 2))


def count_gpus(sizes: Sequence[int]) -> int:
    """From how many rows the first intervals have. A size that comes only once may be two run together."""
    repeated = [size for size, times in Counter(sizes).items() if times > 1]
    return max(repeated or sizes)


def numbered(gpu: Gpu, index: int) -> Gpu:
    return replace(gpu, id=f"{gpu.vendor}-{index}", index=index)


def match_rows(rows: Sequence[Gpu], known: Sequence[Gpu]) -> list[int] | None:
    """The places of too few rows among the GPUs as last read, if only one choice fits."""
    marks: tuple[Callable[[Gpu], Hashable], ...] = (
        lambda gpu: (gpu.name, gpu.memory_total_bytes),
        lambda gpu: (gpu.name, gpu.memory_total_bytes, gpu.memory_used_bytes),
    )
    for mark in marks:
        wanted, offered = [mark(gpu) for gpu in rows], [mark(gpu) for gpu in known]
        earliest = _earliest_places(wanted, offered)
        latest = [len(known) - 1 - place for place in _earliest_places(wanted[::-1], offered[::-1])]
        if len(earliest) == len(rows) and earliest == latest[::-1]:
            return earliest
    return None


def _earliest_places(wanted: Sequence[Hashable], offered: Sequence[Hashable]) -> list[int]:
    places: list[int] = []
    for place, mark in enumerate(offered):
        if len(places) < len(wanted) and mark == wanted[len(places)]:
            places.append(place)
    return places
