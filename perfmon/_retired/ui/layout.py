"""Shares out the dashboard's rows: the verdict, every device and every core first, then detail."""

from dataclasses import dataclass
from itertools import product

from perfmon.model.snapshot import NodeView
from perfmon.ui.lines import Panel
from perfmon.ui.panels.banner import least_height
from perfmon.ui.panels.gpus import gpu_heights
from perfmon.ui.panels.host import host_heights
from perfmon.ui.panels.tiles import tile_heights

LEAST_ROWS = 3  # inside the timeline or the process list
MOST_EXTRA_TIMELINE_ROWS = 14
ONE_COLUMN_GPUS = 8  # up to this many keep a row each, even at the cost of the process list


@dataclass
class Rows:
    verdict: int = 0
    timeline: int = 0
    gpus: int = 0
    tiles: int = 0
    host: int = 0
    processes: int = 0


def share_rows(node: NodeView, panel: Panel, host_box: Panel, height: int) -> Rows:
    """A `host_box` narrower than `panel` stands beside the processes."""
    host_wish, host_least = host_heights(node, host_box)
    beside = host_box.width < panel.width and host_least > 0
    least = panel.edges + LEAST_ROWS
    has_processes = bool(node.processes or host_least)
    bottom = max(host_least, least) if beside else host_least + least * has_processes
    whole = least_height(node.verdict, node.findings, panel.width)
    roomy = 3 if panel.width >= 150 and panel.tight else 5 if panel.width < 110 else 4
    wishes = (
        (max(whole, roomy), bottom + least + 2),
        (max(whole, min(roomy, 4)), bottom + least),
        (max(whole, min(roomy, 4)), host_least + least),
        (whole, host_least + least),
        (whole, host_least),
        (3, host_least),
    )
    rows = _verdict_and_devices(node, panel, height, wishes)

    left = height - rows.verdict - rows.gpus - rows.tiles
    rows.host = min(left, host_least)
    left -= rows.host
    if left >= least:
        extra = min(MOST_EXTRA_TIMELINE_ROWS, (left - least) * 2 // 5) if has_processes else left - least
        if has_processes and not beside and left >= 2 * least:
            extra = min(extra, left - 2 * least)
        rows.timeline = least + extra
        left -= rows.timeline
    if beside:
        rows.host = rows.processes = rows.host + left
    elif has_processes and left >= least:
        more = host_wish - rows.host
        more = more if left - more >= least + LEAST_ROWS else 0
        rows.host, rows.processes = rows.host + more, left - more
    elif rows.timeline:
        rows.timeline += left
    else:
        rows.host += left
    return rows


def _verdict_and_devices(
    node: NodeView, panel: Panel, height: int, wishes: tuple[tuple[int, int], ...]
) -> Rows:
    """Each wish is rows for the verdict and rows to leave over. The first that the devices allow is met."""
    layouts = sorted(
        product(gpu_heights(node.gpus, panel), tile_heights(node.tiles, panel)), key=sum, reverse=True
    )
    one_column = len(node.gpus) + panel.edges if 0 < len(node.gpus) <= ONE_COLUMN_GPUS else 0
    for least_gpu_rows, (verdict, reserve) in (*((one_column, wish) for wish in wishes), (0, wishes[-1])):
        for gpus, tiles in layouts:
            if gpus >= least_gpu_rows and verdict + gpus + tiles + reserve <= height:
                return Rows(verdict, gpus=gpus, tiles=tiles)
    verdict, (gpus, tiles) = min(wishes[-1][0], height), layouts[-1]
    over = max(0, verdict + gpus + tiles - height)
    return (
        Rows(verdict, gpus=gpus - over, tiles=tiles)
        if gpus > tiles
        else Rows(verdict, gpus=gpus, tiles=tiles - over)
    )
