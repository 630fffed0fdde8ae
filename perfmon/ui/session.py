"""What the dashboard is looking at, and the frames that it is drawn from. It needs no Textual."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from perfmon.feeds.playback import Playback
from perfmon.lessons.captions import Captions
from perfmon.lessons.score import Score
from perfmon.model.snapshot import Role
from perfmon.model.views import without_idle
from perfmon.monitor import Trends
from perfmon.recording.recorder import Recorder
from perfmon.ui import quiz
from perfmon.ui.frame import Choices, Frame


@dataclass
class Session:
    playback: Playback
    choices: Choices = field(default_factory=Choices)
    recorder: Recorder | None = None  # only a live session has one
    captions: Captions = field(default_factory=Captions)
    quizzing: bool = False  # the verdict is hidden until a cause has been picked
    look_closely: Callable[[bool, bool], None] | None = None  # at the loaders; at the ranks
    stack: Callable[[int], Awaitable[str]] | None = None  # reads the Python stack of a process
    # Asks for profiles, and for every rank's stack. None in a replay, and with --no-stacks.
    ask_for_stacks: Callable[[bool, bool], None] | None = None
    complaints: list[str] = field(default_factory=list)  # to be shown; any thread may add one
    score: Score = field(default_factory=Score)  # of the quiz that this is a question of

    def true_frame(self, *, ranks: bool = False) -> Frame | None:
        """None before the first readings. Only with `ranks` do the other nodes list any processes."""
        monitor = self.playback.monitor
        names = [node.name for node in monitor.nodes]
        if not names or not monitor.now:
            return None
        name = self.choices.node if self.choices.node in names else names[0]
        snapshot = self.playback.snapshot(name, ranks)
        if not snapshot or len(snapshot.nodes) < len(names):
            return None
        snapshot = without_idle(snapshot, self.choices.skip_idle)
        return Frame(
            snapshot=snapshot,
            node=snapshot.nodes[names.index(name)],
            trends=monitor.trends(name),
            trends_of=self._trends_of,
            episodes=self.playback.episodes,
            time=monitor.now,
            wall=monitor.wall,
        )

    def frame(self, *, ranks: bool = False) -> Frame | None:
        """What the user may see."""
        frame = self.true_frame(ranks=ranks)
        return quiz.without_verdict(frame, self.score) if frame and self.quizzing else frame

    def _trends_of(self, name: str) -> Trends:
        """Asked later than the frame was built, when the monitor of the present may have moved on."""
        return self.playback.monitor.trends(name)

    def is_simulated(self, frame: Frame) -> bool:
        return bool(self.captions.simulated) or any(node.simulated for node in frame.snapshot.nodes)

    def why_no_stacks(self, frame: Frame) -> str:
        if not self.playback.following:
            return (
                "No stacks were read at this time. They are read while a device waits, or a job stands still."
            )
        if not self.ask_for_stacks:
            return "Stacks are off (--no-stacks)."
        if not any(process.role in (Role.TRAINER, Role.RANK) for process in frame.node.processes):
            return "There is no trainer to read: none holds a device or has loader workers."
        return "Reading the stacks, which takes a few seconds…"

    def look_back(self, time: float) -> None:
        """Go to that moment. A live session pauses there, or it would trail the present unnoticed."""
        self.playback.paused = self.playback.paused or self.playback.live
        self.playback.seek(time)
