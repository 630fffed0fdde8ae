"""Shares out the dashboard's rows, which CSS cannot do: what explains the verdict gets them first."""

from enum import Enum, auto

from perfmon.model.snapshot import NodeView, VerdictState
from perfmon.ui.panels.gpus import grid_depths
from perfmon.ui.panels.host import MOST_CORES_ON_ONE_LINE, host_rows
from perfmon.ui.panels.tiles import by_rdu, rdus_in_use

# All in rows inside a panel's border.
SQUEEZED_TIMELINE = 2  # one row of devices, and the stalls
READABLE_TIMELINE = 4  # two rows of devices, the stalls, and the cores
ROOMY_TIMELINE = 7
ONE_TRAINER = 3  # the header, a trainer and its workers
THREE_TRAINERS = 7
MOST_GPUS_IN_ONE_COLUMN = 8  # while nothing is wrong, these keep a row each before any process gets one


class Part(Enum):
    TIMELINE = auto()
    GPUS = auto()
    TILES = auto()
    HOST = auto()
    PROCESSES = auto()


class RowBudget:
    """The rows inside each panel. A panel with none is not shown, and so pays for no border."""

    def __init__(self, height: int, border_rows: int, *, host_beside_processes: bool = False) -> None:
        self.rows = dict.fromkeys(Part, 0)
        self._height, self._border_rows = height, border_rows
        self._host_beside_processes = host_beside_processes

    def height_of(self, part: Part) -> int:
        return self.rows[part] + self._border_rows if self.rows[part] else 0

    def _most_rows(self, part: Part) -> int:
        """What it can have, while the others keep theirs."""
        others = {other: self.height_of(other) for other in self.rows if other is not part}
        if self._host_beside_processes:
            side_by_side = [others.pop(other, 0) for other in (Part.HOST, Part.PROCESSES)]
            if part not in (Part.HOST, Part.PROCESSES):
                others[Part.HOST] = max(side_by_side)
        return self._height - sum(others.values()) - self._border_rows

    @property
    def spare(self) -> int:
        return self._most_rows(Part.TIMELINE) - self.rows[Part.TIMELINE]

    def ask(self, part: Part, rows: int) -> None:
        """Grow to `rows` if they all fit."""
        if self.rows[part] < rows <= self._most_rows(part):
            self.rows[part] = rows

    def ask_up_to(self, part: Part, rows: int) -> None:
        self.rows[part] = max(self.rows[part], min(rows, self._most_rows(part)))

    def give_rest(self, part: Part) -> None:
        self.ask_up_to(part, self._height)


def share_rows(budget: RowBudget, node: NodeView, width: int, host_width: int, process_rows: int) -> None:
    """`process_rows` is how many the process list could fill."""
    gpus, rdus = len(node.gpus), len(rdus_in_use(node.tiles))
    gpu_depths = grid_depths(node.gpus, width) or [gpus]
    cores_only, with_figures, whole_host = host_rows(node, host_width)
    has_processes = bool(node.processes or cores_only)
    blames_processes = any(finding.pids for finding in node.findings)
    is_quiz = node.verdict.state == VerdictState.QUIZ

    # Every device and every core, and the shape of the last minute.
    budget.ask_up_to(Part.GPUS, gpu_depths[-1])
    budget.ask_up_to(Part.TILES, rdus)
    budget.ask_up_to(Part.HOST, cores_only)
    budget.ask(Part.TIMELINE, SQUEEZED_TIMELINE)
    budget.ask_up_to(Part.TIMELINE, READABLE_TIMELINE * bool(budget.rows[Part.TIMELINE]))

    # Then the figures that the evidence quotes, with the headers that name them.
    if (node.host.cores or 0) > MOST_CORES_ON_ONE_LINE:
        budget.ask(Part.HOST, with_figures)
    if gpus > 1:
        for depth in reversed(gpu_depths):
            budget.ask(Part.GPUS, depth + 1)
    if rdus:
        budget.ask(Part.TILES, rdus + 1)
    if blames_processes or is_quiz:
        budget.ask(Part.PROCESSES, ONE_TRAINER)
    if 0 < gpus <= MOST_GPUS_IN_ONE_COLUMN:
        budget.ask(Part.GPUS, gpus + 1)
    if has_processes:
        budget.ask(Part.PROCESSES, ONE_TRAINER)
    budget.ask(Part.HOST, with_figures)

    _add_detail(budget, node, whole_host, process_rows)


def _add_detail(budget: RowBudget, node: NodeView, whole_host: int, process_rows: int) -> None:
    """A list gets no more rows than it can fill, and the timeline takes what is left."""
    has_list = bool(budget.rows[Part.PROCESSES])
    if node.tiles:
        budget.ask(Part.TILES, len(by_rdu(node.tiles)) + 1)
    budget.ask_up_to(Part.TIMELINE, READABLE_TIMELINE + 1)
    if has_list:
        budget.ask_up_to(Part.PROCESSES, min(process_rows, THREE_TRAINERS))
    if node.gpus:
        budget.ask(Part.GPUS, len(node.gpus) + 1)
    budget.ask_up_to(Part.TIMELINE, ROOMY_TIMELINE)
    budget.ask(Part.HOST, whole_host)
    if node.tiles:
        budget.ask(Part.TILES, len(node.tiles) + 1)
    budget.ask_up_to(Part.TIMELINE, budget.rows[Part.TIMELINE] + budget.spare * 2 // 5)
    if has_list:
        budget.ask_up_to(Part.PROCESSES, process_rows)
    budget.give_rest(Part.TIMELINE)


def share_preview_rows(budget: RowBudget, node: NodeView, width: int) -> None:
    """For the node that is shown under the list of nodes."""
    budget.ask(Part.TIMELINE, READABLE_TIMELINE)
    if not budget.rows[Part.TIMELINE]:
        return
    if node.gpus:
        for depth in (*reversed(grid_depths(node.gpus, width)), len(node.gpus)):
            budget.ask(Part.GPUS, depth + 1)
    if node.tiles:
        for rows in (len(by_rdu(node.tiles)), len(node.tiles)):
            budget.ask(Part.TILES, rows + 1)
    budget.give_rest(Part.TIMELINE)
