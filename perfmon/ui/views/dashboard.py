"""One node at a glance. It shares out the rows: every device and core first, then detail."""

from itertools import product

from perfmon.ui.frame import Choices, Drawn, Frame
from perfmon.ui.lines import Line, Panel, beside
from perfmon.ui.panels.banner import banner
from perfmon.ui.panels.gpus import gpu_heights, gpu_panel
from perfmon.ui.panels.host import host_heights, host_panel
from perfmon.ui.panels.processes import process_panel
from perfmon.ui.panels.tiles import by_rdu, tile_heights, tile_panel
from perfmon.ui.panels.timeline import timeline

SIDE_BY_SIDE_WIDTH = 130
TIGHT_HEIGHT = 30


def dashboard(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    node, trends = frame.node, frame.trends
    tight = height < TIGHT_HEIGHT
    panel = Panel(width, tight)
    host_width = min(76, max(46, width // 3)) if width >= SIDE_BY_SIDE_WIDTH else width
    host_box = Panel(host_width, tight)
    host_wish, host_least = host_heights(node, host_box)
    wide = host_width < width and host_least > 0
    least_timeline, least_processes = panel.edges + 3, panel.edges + 3
    has_processes = bool(node.processes or host_least)

    gpus, tiles = gpu_heights(node.gpus, panel), tile_heights(node.tiles, panel)
    layouts = sorted(product(gpus, tiles), key=sum, reverse=True)
    verdict = 3 if width >= 150 and tight else 5 if width < 110 else 4
    bottom = max(host_least, least_processes) if wide else host_least + least_processes * has_processes
    # Each way of making do gives up a little more, until the most compact devices fit.
    for verdict, reserve in (  # noqa: B020
        (verdict, bottom + least_timeline + 2),
        (min(verdict, 4), host_least + least_timeline),
        (3, host_least),
    ):
        fitting = [pair for pair in layouts if sum(pair) <= height - verdict - reserve]
        roomy = [
            pair
            for pair in fitting
            if pair[0] >= len(node.gpus) + panel.edges or len(node.gpus) > 8 or not node.gpus
        ]
        if roomy:
            break
    gpu_rows, tile_rows = (roomy or fitting or layouts[-1:])[0]
    verdict = min(verdict, height)
    left = height - verdict
    over = max(0, gpu_rows + tile_rows - left)
    gpu_rows, tile_rows = (
        (gpu_rows - over, tile_rows) if gpu_rows > tile_rows else (gpu_rows, tile_rows - over)
    )
    left -= gpu_rows + tile_rows

    host_rows = min(left, host_least)
    left -= host_rows
    chart_rows = least_timeline if left >= least_timeline else 0
    left -= chart_rows
    extra = min(14, left * 2 // 5) if has_processes else left
    if chart_rows:
        chart_rows, left = chart_rows + extra, left - extra
    if wide:
        host_rows = process_rows = host_rows + left
    elif left < least_processes or not has_processes:
        chart_rows, host_rows, process_rows = (
            chart_rows + left * bool(chart_rows),
            host_rows + left * (not chart_rows),
            0,
        )
    else:
        more = host_wish - host_rows if left - (host_wish - host_rows) >= least_processes + 3 else 0
        host_rows, process_rows = host_rows + more, left - more

    lines = banner(node.verdict, node.findings, width, verdict)
    keys: list[object] = [
        *(("gpu", gpu.id) for gpu in node.gpus),
        *(("rdu", rdu) for rdu in by_rdu(node.tiles)),
    ]
    if chart_rows:
        lines += timeline(node, trends, panel, chart_rows)
    if gpu_rows > 0:
        lines += gpu_panel(node.gpus, trends, panel, gpu_rows, choices.chosen)
    if tile_rows > 0:
        lines += tile_panel(node.tiles, trends, panel, tile_rows, choices.chosen)
    host: list[Line] = host_panel(node, host_box, host_rows) if host_rows and host_least else []
    if not process_rows:
        return Drawn(lines + host, keys)
    processes = process_panel(
        node, choices, Panel(width - host_width, tight) if wide else panel, process_rows
    )
    return Drawn(
        lines + (beside(host, processes.lines) if wide else host + processes.lines), keys + processes.keys
    )


def process_list(frame: Frame, choices: Choices, width: int, height: int) -> Drawn:
    top = banner(frame.node.verdict, frame.node.findings, width, min(3, height))
    listed = process_panel(frame.node, choices, Panel(width, height < TIGHT_HEIGHT), height - len(top))
    return Drawn(top + listed.lines, listed.keys)
