"""py-spy's two JSON outputs: a dump, and a recording in speedscope's format."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec

from perfmon.samples.stacks import Frame, ProcessStacks, ThreadStacks

MAX_THREADS = 64
MAX_DEPTH = 200  # of a deeper stack, the middle is left out
MAX_TEXT = 300

_STRINGS_AND_COMMENTS = re.compile(r"""(["']).*?\1|["'#].*""")
_CALL = re.compile(r"(?<!\w)(?!(?:if|elif|while|in|not|and|or|return|yield|with|assert)\()([^\W\d]\w*)\(")
_MAX_CALLS = 4


class _DumpedFrame(msgspec.Struct):
    name: str
    filename: str
    line: int


class _DumpedThread(msgspec.Struct):
    frames: list[_DumpedFrame]  # innermost first
    thread_name: str | None = None


class _RecordedFrame(msgspec.Struct):
    name: str
    file: str | None = None
    line: int | None = None


class _Shared(msgspec.Struct):
    frames: list[_RecordedFrame]


class _RecordedThread(msgspec.Struct):
    name: str  # Thread 4711 "MainThread"
    samples: list[tuple[int, ...]]


class _Recording(msgspec.Struct):
    profiles: list[_RecordedThread]
    shared: _Shared


def parse_dump(pid: int, text: str) -> ProcessStacks:
    """Raises ValueError."""
    table = _Table()
    for thread in msgspec.json.decode(text, type=list[_DumpedThread]):
        frames = [_frame(each.name, each.filename, each.line) for each in reversed(thread.frames)]
        table.add_thread(thread.thread_name or "", [tuple(map(table.number, frames))])
    return table.of(pid)


def parse_recording(pid: int, text: str) -> ProcessStacks:
    """py-spy's own remarks stand on the lines around the JSON. Raises ValueError."""
    line = next((line for line in text.split("\n") if line.startswith("{")), "")
    recording = msgspec.json.decode(line, type=_Recording)
    table = _Table()
    numbers = [table.number(_frame(each.name, each.file, each.line)) for each in recording.shared.frames]
    for thread in recording.profiles:
        try:
            stacks = [tuple(numbers[place] for place in sample) for sample in thread.samples]
        except IndexError as error:
            raise ValueError("a sample names a frame that is not listed") from error
        table.add_thread(thread.name.partition('"')[2].removesuffix('"'), stacks)
    return table.of(pid)


def _frame(function: str, path: str | None, line: int | None) -> Frame:
    return Frame(function[:MAX_TEXT], (path or "")[-MAX_TEXT:], line or 0)


class _Table:
    """Numbers each distinct frame and stack."""

    def __init__(self) -> None:
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[tuple[int, ...], int] = {}
        self._threads: list[ThreadStacks] = []

    def number(self, frame: Frame) -> int:
        return self._frames.setdefault(frame, len(self._frames))

    def add_thread(self, name: str, stacks: Sequence[tuple[int, ...]]) -> None:
        whole = self._without_torn([stack for stack in stacks if stack])
        if whole:
            samples = (self._stacks.setdefault(_shortened(stack), len(self._stacks)) for stack in whole)
            self._threads.append(ThreadStacks(name[:MAX_TEXT], tuple(samples)))

    def _without_torn(self, stacks: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """A stack that changed while it was read may not reach down to where its thread began."""
        frames = list(self._frames)
        roots = [(frames[stack[0]].function, frames[stack[0]].path) for stack in stacks]
        usual = [root for root, _ in Counter(roots).most_common(1)]
        return [stack for stack, root in zip(stacks, roots, strict=True) if root in usual]

    def of(self, pid: int) -> ProcessStacks:
        threads = sorted(self._threads, key=lambda thread: thread.name != "MainThread")[:MAX_THREADS]
        return ProcessStacks(pid, tuple(self._frames), tuple(self._stacks), tuple(threads))


def _shortened(stack: tuple[int, ...]) -> tuple[int, ...]:
    half = MAX_DEPTH // 2
    return stack if len(stack) <= MAX_DEPTH else stack[:half] + stack[-half:]


def called_names(source_line: str) -> tuple[str, ...]:
    """The names that a line of Python calls: `total += loss.item()` gives `item`."""
    code = _STRINGS_AND_COMMENTS.sub("", source_line[:MAX_TEXT])
    if code.lstrip().startswith(("def ", "async def ", "class ")):
        return ()
    names: Iterable[str] = dict.fromkeys(_CALL.findall(code))
    return tuple(names)[-_MAX_CALLS:]
