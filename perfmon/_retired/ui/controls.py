"""What the keys do. It knows nothing of Textual, so it can be driven and drawn without a terminal."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from perfmon._retired.ui import screen, steering
from perfmon._retired.ui.keys import tab_at
from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode
from perfmon.feeds.playback import Playback
from perfmon.lessons.captions import Captions
from perfmon.model.snapshot import Finding
from perfmon.model.views import without_idle
from perfmon.moments import find_moment
from perfmon.monitor import Trends
from perfmon.recording.recorder import Recorder
from perfmon.ui import actions, quiz
from perfmon.ui.frame import Choices, Frame, chosen_pid
from perfmon.ui.lines import Line
from perfmon.ui.panels.edges import scrubber_time
from perfmon.ui.panels.processes import SORTS

NEWS_SECONDS = 5.0
_TABS = ("nodes", "dashboard", "processes", "events", "ranks", "topology")
_TAB_KEYS = {str(number): tab for number, tab in enumerate(_TABS)}
_MOVES = {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}
_HTOP_SORTS = {"P": "cpu", "M": "memory", "N": "pid"}


def right_answers(frame: Frame, episodes: Sequence[Episode]) -> list[Finding]:
    """What stands now or, at a calm or still unexplained moment, the costliest of `episodes`."""
    standing = [f for node in frame.snapshot.nodes for f in node.findings if f.cause != Cause.HOST_STALL]
    if standing or not episodes:
        return standing
    worst = max(episodes, key=lambda episode: (episode.cause == Cause.STRAGGLER, episode.lost_seconds))
    return [worst.finding]


class Controls:
    def __init__(
        self,
        playback: Playback,
        *,
        skip_idle: bool = False,
        recorder: Recorder | None = None,
        captions: Captions | None = None,
        quiz: bool = False,
        look_closely: Callable[[bool, bool], None] | None = None,
        stack: Callable[[int], Awaitable[str]] | None = None,
    ) -> None:
        self.playback = playback
        self.recorder = recorder
        self.captions = captions or Captions()
        self.stack = stack
        self.choices = Choices(skip_idle=skip_idle)
        self.quizzing = quiz
        self.answer: tuple[str, list[Finding]] | None = None  # what was picked, and what is right
        self.prompt: tuple[str, str] | None = None  # its label, and what has been typed
        self.on_change: Callable[[], None] = lambda: None
        self._look_closely = look_closely
        self._frame: Frame | None = None
        self._keys: list[object] = []
        self._news = ("", 0.0)
        self._trail: list[tuple[str, object]] = []  # the views to go back to, and their chosen rows
        self._several = self._scrubbing = False
        self._size = (80, 24)
        self._asking: asyncio.Task[None] | None = None
        playback.on_frame = self._new_frame

    def _new_frame(self) -> None:
        self._frame = None
        self.on_change()

    @property
    def frame(self) -> Frame | None:
        self._frame = self._frame or self._build()
        return self._frame and (quiz.without_verdict(self._frame) if self.quizzing else self._frame)

    def _build(self) -> Frame | None:
        monitor, choices = self.playback.monitor, self.choices
        names = [node.name for node in monitor.nodes]
        if not names or not monitor.now:
            return None
        if len(names) > 1 and not self._several:
            self._several, choices.view = True, "nodes" if choices.view == "dashboard" else choices.view
        name = choices.node if choices.node in names else names[0]
        snapshot = monitor.snapshot(processes_of=name, ranks=choices.view == "ranks")
        snapshot = without_idle(snapshot, choices.skip_idle)
        node = snapshot.nodes[names.index(name)]
        episodes = self.playback.episodes
        return Frame(
            snapshot, node, monitor.trends(name), self._trends_of, episodes, monitor.now, monitor.wall
        )

    def _trends_of(self, name: str) -> Trends:
        """Asked later than the frame was built, when the monitor of the present may have moved on."""
        return self.playback.monitor.trends(name)

    @property
    def tabs(self) -> tuple[str, ...]:
        return _TABS if self._several else _TABS[1:]

    def draw(self, width: int, height: int) -> list[Line]:
        drawn = screen.draw(self, width, height)
        self._keys, self._size = drawn.keys, (width, height)
        return drawn.lines

    def news(self) -> str | None:
        if self._news[0] and time.monotonic() < self._news[1]:
            return self._news[0]
        if self.recorder and self.recorder.path and self.recorder.problem:
            return self.recorder.problem
        notice = self.playback.notice
        return notice[1] if notice and self._frame and self._frame.time - notice[0] < 20 else None

    def _tell(self, news: str | None) -> None:
        self._news = (news or "", time.monotonic() + NEWS_SECONDS)

    def press(self, key: str) -> None:
        """`key` is a printable character, or a name such as enter or shift+left."""
        self._news = ("", 0.0)
        if self.prompt:
            self._type(key, *self.prompt)
        elif self.frame and key == "g":
            self.prompt = ("go to (90, 5m, 1:30 or a time of day):", "")
        elif self.frame and key in steering.KEYS and not (self.quizzing and key in steering.JUMPS):
            self._tell(steering.steer(self.playback, key))
        elif self.frame:
            self._navigate(key)
        if self._look_closely:
            self._look_closely(self.choices.view in ("processes", "detail"), self.choices.view == "ranks")
        self.on_change()

    def click(self, x: int, y: int) -> None:
        width, height = self._size
        self._scrubbing = not self.playback.following and y == height - 2
        self.drag(x)
        if y == height - 1 and not self.prompt and (tab := tab_at(self.tabs, x, width)):
            self.press(str(_TABS.index(tab)))

    def drag(self, x: int) -> None:
        if self._scrubbing:
            self.playback.seek(scrubber_time(self.playback, x, self._size[0]))

    def _navigate(self, key: str) -> None:
        choices, tabs = self.choices, self.tabs
        if key in ("tab", "shift+tab"):
            at = tabs.index(choices.view) if choices.view in tabs else -1 if key == "tab" else 1
            self._show(tabs[(at + (1 if key == "tab" else -1)) % len(tabs)])
        elif key in _TAB_KEYS and _TAB_KEYS[key] in tabs:
            self._show(_TAB_KEYS[key])
        elif key == "e":
            self._show("events")
        elif key in _MOVES:
            self._move(_MOVES[key])
        elif key == "enter":
            self._open()
        elif key in ("escape", "backspace") or (key in ("?", "h", "f1") and choices.view == "help"):
            self._back()
        elif key in ("?", "h", "f1"):
            self._show("help", nested=True)
        elif key in ("/", "f3", "f4"):
            self._show(choices.view if choices.view == "dashboard" and self._size[1] >= 30 else "processes")
            self.prompt = ("filter:", choices.filter)
        elif key in ("o", "f6", *_HTOP_SORTS):
            names = list(SORTS)
            choices.sort = _HTOP_SORTS.get(key) or names[(names.index(choices.sort) + 1) % len(names)]
        elif key in ("t", "f5"):
            choices.workers = not choices.workers
        elif key == "i":
            choices.skip_idle, self._frame = not choices.skip_idle, None
        elif key == "a" and self.quizzing:
            self._show("question", nested=True)
            choices.chosen = ("answer", next(iter(quiz.ANSWERS)))
        elif key == "j" and self._frame:
            self._tell(actions.next_job(self.playback, self._frame.node.job))
            self._frame = None
        elif key == "r" and self._frame:
            self._tell(
                actions.toggle_recording(self.recorder, "job" if self._several else self._frame.node.name)
            )
        elif key == "s":
            self._ask_for_stack()

    def _show(self, view: str, *, nested: bool = False) -> None:
        choices = self.choices
        self._trail = [*self._trail, (choices.view, choices.chosen)] if nested else []
        if self._several:  # which node's processes the frame holds depends on the view
            self._frame = None
        match self._highlighted():
            case ("node", str(name)):
                choices.node = name
        choices.view, choices.chosen, choices.scroll = view, None, 0

    def _back(self) -> None:
        choices = self.choices
        if self._trail:
            choices.view, choices.chosen = self._trail.pop()
            self._frame = None if choices.view == "ranks" else self._frame
        elif choices.filter or choices.chosen:
            choices.filter, choices.chosen = "", None
        else:
            self._show(self.tabs[0])

    def _move(self, rows: int) -> None:
        choices, keys = self.choices, self._keys
        if not keys:
            choices.scroll = max(0, choices.scroll + rows)
        elif choices.chosen in keys:
            choices.chosen = keys[max(0, min(len(keys) - 1, keys.index(choices.chosen) + rows))]
        else:
            choices.chosen = keys[0]

    def _highlighted(self) -> object:
        return self.choices.chosen if self.choices.chosen in self._keys else next(iter(self._keys), None)

    def _open(self) -> None:
        choices = self.choices
        match self._highlighted():
            case ("node", _):
                self._show("dashboard", nested=True)
            case ("episode", float(start), str(node), *_):
                self._show("dashboard")
                choices.node = node
                self.playback.paused = self.playback.live  # or it would trail the present unnoticed
                self.playback.seek(start + 4)
            case ("workers", _):
                choices.workers = not choices.workers
            case ("answer", str(picked)) if self._frame:
                self.answer = (picked, right_answers(self._frame, self.playback.episodes))
                self.quizzing = False
                self._show("answer")
            case (str(kind), str(name), *where):
                self._show("detail", nested=True)
                choices.target = (kind, name)
                if where:
                    choices.node, self._frame = str(where[0]), None
            case _:
                self._back()

    def _type(self, key: str, label: str, typed: str) -> None:
        if len(key) == 1:
            typed = (typed + key)[:80]
        elif key in ("escape", "backspace"):
            typed = typed[:-1] if key == "backspace" else ""
        self.prompt = None if key in ("enter", "escape") else (label, typed)
        if label == "filter:":
            self.choices.filter = typed
        elif key == "enter" and typed:
            try:
                self.playback.seek(find_moment(typed, *self.playback.source.span()))
            except ValueError as error:
                self._tell(str(error))

    def _ask_for_stack(self) -> None:
        stack, choices = self.stack, self.choices
        pid = self._frame and chosen_pid(self._frame.node, choices)
        if not stack or not pid:
            self._tell(
                "Choose a process first, with ↑ and ↓."
                if stack
                else "A stack needs perfmon live on that node."
            )
            return

        async def ask() -> None:
            choices.stack = await stack(pid)
            self.on_change()

        if choices.view != "stack":
            self._show("stack", nested=True)
        if self._asking:
            self._asking.cancel()
        choices.target, choices.stack = ("process", str(pid)), "Asking py-spy…"
        self._asking = asyncio.create_task(ask())
