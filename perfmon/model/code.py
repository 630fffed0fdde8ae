"""Reads a Python stack: whose code each frame is, what the thread is doing, and the line to show for it."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from perfmon.samples.processes import Library
from perfmon.samples.stacks import Frame

Stack = tuple[Frame, ...]  # outermost first

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(.+)")
_STANDARD = re.compile(r".*/lib(?:64)?/python3\.?\d+t?/(.+)|<frozen (.+)>")
# Code that a library made at run time: a compiled graph, a template, a dataclass's methods.
_GENERATED = re.compile(r"/torchinductor_|/__autograph_generated|^<(?!stdin|ipython)")
# These run the training loop. A line of the user's that only starts one of them explains nothing.
_LOOPS = (
    "transformers/trainer.py",
    "lightning/pytorch/",
    "pytorch_lightning/",
    "keras/src/backend/tensorflow/trainer",
)
# These only pass a call on.
_PLUMBING = (
    *_LOOPS,
    "lightning/fabric/",
    "lightning_fabric/",
    "accelerate/",
    "tqdm/",
    "torch/utils/data/",
    "torch/utils/_contextlib",
    "torch/nn/modules/module.py",
    "concurrent/futures/thread",
    "multiprocessing/process.py",
    "contextlib",
    "runpy",
)
WRAPPERS = re.compile(r"_?(wrap(per|ped)?(_\w+)?|inner|decorat\w+|_bootstrap(_inner)?)")
COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
# A call of one of these returns only when the device has done all that it was given.
DEVICE_WAITS = frozenset({"synchronize", "block_until_ready", "item", "cpu", "tolist", "numpy"})
# These do so only when they are given a tensor.
CONVERSIONS = frozenset({"float", "int", "bool", "str", "format", "print", "to", "cuda"})
# DistributedDataParallel's ranks wait for each other inside backward(), with no frame of a collective.
_AMONG_PEERS = ("torch/autograd/", "torch/nn/parallel/", "torch/distributed/", "deepspeed/comm/")
_FETCHER = "torch/utils/data/_utils/fetch.py"
VALIDATION = frozenset({"eval", "evaluate", "evaluation", "val", "valid", "validate", "validation"})
NOT_VALIDATION = frozenset({"train", "maybe", "is"})  # as in train_and_eval, or is_valid


class Doing(Enum):
    DEVICE_WAIT = auto()
    PEER_WAIT = auto()  # in a collective
    LOADER_WAIT = auto()  # for a DataLoader's workers
    THREAD_WAIT = auto()
    LOADING = auto()  # inside a DataLoader, making a batch itself
    OTHER = auto()


class Line(NamedTuple):
    """Where a stack stands, as people want to hear it."""

    frame: Frame
    calls: str | None  # such as "PIL Image.resize"


@lru_cache(maxsize=4096)
def library_path(path: str) -> str | None:
    """Such as PIL/Image.py. None for the user's own code."""
    if match := _INSTALLED.fullmatch(path) or _STANDARD.fullmatch(path):
        return match[match.lastindex or 0]
    return f"generated/{file_name(path)}" if _GENERATED.search(path) else None


def is_standard(path: str) -> bool:
    return bool(_STANDARD.fullmatch(path)) and not _INSTALLED.fullmatch(path)


def library(frame: Frame) -> str | None:
    path = library_path(frame.path)
    return path.partition("/")[0].partition(".")[0] if path else None


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def bare_name(frame: Frame) -> str:
    """From Python 3.11 on, a function's name comes with its class."""
    return frame.function.rpartition(".")[2]


def words_of(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.lower()))


def is_in(frame: Frame, *prefixes: str) -> bool:
    return (library_path(frame.path) or "").startswith(prefixes)


def is_own(frame: Frame) -> bool:
    return library_path(frame.path) is None


def is_plumbing(frame: Frame) -> bool:
    if is_own(frame):
        return False
    starts_thread = is_in(frame, "threading.py") and bare_name(frame) == "run"
    return starts_thread or is_in(frame, *_PLUMBING) or bool(WRAPPERS.fullmatch(bare_name(frame)))


def without_parent(stack: Stack) -> Stack:
    """A forked process still has the frames that its parent had at the fork."""
    for place in reversed(range(len(stack))):
        if bare_name(stack[place]) == "run" and is_in(stack[place], "multiprocessing/process.py"):
            return stack[place + 1 :] or stack
    return stack


@lru_cache(maxsize=1024)
def doing(stack: Stack) -> Doing:
    if not stack:
        return Doing.OTHER
    if any(is_in(frame, _FETCHER) for frame in stack):
        return Doing.LOADING
    if any(bare_name(f) == "_get_data" and is_in(f, "torch/utils/data/dataloader.py") for f in stack):
        return Doing.LOADER_WAIT
    if any(is_in(frame, "torch/distributed/distributed_c10d.py") for frame in stack):
        return Doing.PEER_WAIT
    if DEVICE_WAITS.intersection(stack[-1].calls) or any(bare_name(f) == "synchronize" for f in stack):
        return Doing.DEVICE_WAIT
    return Doing.THREAD_WAIT if is_in(stack[-1], "threading.py") else Doing.OTHER


def may_wait_for_peers(stack: Stack) -> bool:
    return bool(stack) and (doing(stack) == Doing.PEER_WAIT or is_in(stack[-1], *_AMONG_PEERS))


def may_wait_for_device(stack: Stack) -> bool:
    """As `if loss > limit` and `float(loss)` do. Nothing is known of a line whose file has been edited."""
    return doing(stack) == Doing.OTHER and is_own(stack[-1]) and CONVERSIONS.issuperset(stack[-1].calls)


def runs_in_framework(stack: Stack) -> bool:
    return any(is_in(frame, *_LOOPS) for frame in stack)


def loop_library(stack: Stack) -> Library | None:
    """Whose training loop this is. None is the user's own."""
    for frame in stack:
        if is_in(frame, "transformers/trainer"):
            return Library.TRAINER
        if is_in(frame, "lightning/pytorch/", "pytorch_lightning/"):
            return Library.LIGHTNING
    return None


@lru_cache(maxsize=1024)
def is_validating(stack: Stack) -> bool:
    for frame in stack:
        if is_in(frame, _FETCHER):
            return False  # what a dataset validates is its records
        words = words_of(bare_name(frame))
        if is_in(frame, *_LOOPS) or is_own(frame):
            names_it = bool(words & VALIDATION) and not words & NOT_VALIDATION
            if names_it or file_name(frame.path) == "evaluation_loop.py":
                return True
    return False


def line_of(stack: Stack) -> Line:
    """The innermost line of the user's own code, and what it calls. `stack` is not empty."""
    place = _place_to_show(stack)
    frame, below = stack[place], stack[place + 1 :]
    if bare_name(frame) in COMPREHENSIONS:
        around = (f for f in reversed(stack[:place]) if f.path == frame.path)
        named = next((f for f in around if bare_name(f) not in COMPREHENSIONS), frame)
        frame = Frame(named.function, frame.path, frame.line, frame.calls)
    if not below:
        return Line(frame, frame.calls[0] if len(frame.calls) == 1 else None)
    if doing(below) == Doing.LOADER_WAIT:
        return Line(frame, "torch DataLoader")
    called = next((each for each in below if not is_plumbing(each)), below[-1])
    return Line(frame, f"{library(called)} {called.function.rpartition('<locals>.')[2]}")


def _place_to_show(stack: Stack) -> int:
    """Where the user has no code below a framework's loop, the package that does the work stands in."""
    last_loop = max((place for place, frame in enumerate(stack) if is_in(frame, *_LOOPS)), default=-1)
    inside = range(last_loop + 1, len(stack))
    if own := [place for place in inside if is_own(stack[place])]:
        return own[-1]
    if last_loop >= 0 and doing(stack) != Doing.LOADING:
        return last_loop
    working = [place for place in inside if not is_plumbing(stack[place])]
    if not working:
        return len(stack) - 1
    package = library(stack[working[0]])
    return max(place for place in working if library(stack[place]) == package)


def outline(stack: Stack) -> Stack:
    """The user's frames, the frame by which each library is entered, and the innermost one."""
    kept: list[Frame] = []
    for frame in stack[:-1]:
        if is_own(frame) or not kept:
            kept.append(frame)
        elif library(frame) != library(kept[-1]):
            if is_own(kept[-1]) or not is_plumbing(frame):
                kept.append(frame)
        elif is_plumbing(kept[-1]) and not is_plumbing(frame):
            kept.append(frame)
    return (*kept, stack[-1])
