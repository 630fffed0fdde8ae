"""From stacks to a line of code: the reading of stacks, and recordings of real jobs."""

import json
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from perfmon.causes import Cause
from perfmon.diagnosis.episodes import Episode
from perfmon.diagnosis.loop_waits import holding_up
from perfmon.diagnosis.rules.main_process import IF_LOADING
from perfmon.diagnosis.sharpen import sharpen
from perfmon.diagnosis.where import Locator
from perfmon.model.code import is_validating
from perfmon.model.profile import describe, places
from perfmon.model.rank_stacks import Stand, merge, summarise
from perfmon.model.snapshot import Finding
from perfmon.monitor import Monitor
from perfmon.parsers.py_spy import called_names, parse_dump, parse_recording
from perfmon.recording.reader import Recording
from perfmon.samples.stacks import Frame, ProcessStacks, Profiles, StackDumps
from tests.rigs import reporting
from tests.rigs.published import publish
from tests.rigs.screens import Stored, dashboard, session_at, synchronous

RECORDINGS = Path(__file__).parents[2] / "fixtures/stacks"
SITE = "/opt/env/lib/python3.12/site-packages"
MAIN = Frame("<module>", "/job/train.py", 88)
DECODE = Frame("Photos.decode", "/job/data.py", 41)
FETCH = Frame("_MapDatasetFetcher.fetch", f"{SITE}/torch/utils/data/_utils/fetch.py", 52)
RESIZE = Frame("Image.resize", f"{SITE}/PIL/Image.py", 2300)
FOLDER = Frame("DatasetFolder.__getitem__", f"{SITE}/torchvision/datasets/folder.py", 245)
TRAINER = Frame("Trainer._save", f"{SITE}/transformers/trainer.py", 3900)
SAVE = Frame("save_file", f"{SITE}/safetensors/torch.py", 286)
ALL_REDUCE = Frame("all_reduce", f"{SITE}/torch/distributed/distributed_c10d.py", 2900)
WRAPPER = Frame("_exception_logger.<locals>.wrapper", f"{SITE}/torch/distributed/c10d_logger.py", 81)


@pytest.mark.parametrize(
    ("stack", "expected"),
    [
        ((FETCH, DECODE, RESIZE), "decode (data.py:41) → PIL Image.resize"),
        (
            (FETCH, DECODE, Frame("Photos.decode.<locals>.<listcomp>", "/job/data.py", 42)),
            "decode (data.py:42)",
        ),
        ((MAIN, replace(DECODE, calls=("read",))), "decode (data.py:41) → read"),
        (
            (MAIN, DECODE, Frame("loads", "/usr/lib64/python3.9/json/__init__.py", 3)),
            "decode (data.py:41) → json loads",
        ),
        ((FETCH, FOLDER, RESIZE), "__getitem__ (folder.py:245) → PIL Image.resize"),
        ((DECODE, RESIZE, Frame("root", "<template>", 30)), "decode (data.py:41) → PIL Image.resize"),
        ((MAIN, TRAINER, SAVE), "_save (trainer.py:3900) → safetensors save_file"),
        ((MAIN, TRAINER, FETCH, DECODE), "decode (data.py:41)"),
    ],
)
def test_the_users_own_line_comes_first_and_then_what_it_calls(stack, expected):
    assert describe(places({stack: 1.0})[0]) == f"100% in {expected}"


def test_the_odd_rank_is_first_among_64():
    stands = {"a": [], "b": []}
    for rank in range(64):
        stack = (MAIN, replace(DECODE, calls=("read",))) if rank == 17 else (MAIN, WRAPPER, ALL_REDUCE)
        stands["ab"[rank % 2]].append(Stand(100 + rank // 2, rank, stack))
    assert summarise(merge(stands)) == "rank 17 in read, data.py:41; 63 ranks in all_reduce, train.py:88"


def test_a_rank_that_waits_in_backward_is_not_the_odd_one():
    backward = Frame("_engine_run_backward", f"{SITE}/torch/autograd/graph.py", 825)
    stands = [Stand(100, 0, (MAIN, backward)), Stand(101, 1, (MAIN, DECODE))]
    assert summarise(merge({"a": stands})).startswith("rank 1 in decode")


@pytest.mark.parametrize(
    ("calls", "seconds", "lost_percent", "first"),
    [
        (("float",), 6.6, 34, "decode"),
        (("float",), 5.0, 50, "decode"),
        ((), 6.6, 34, "decode"),  # `if loss > limit`, or a file that has been edited
        ((), 5.5, 50, "<module>"),  # it may as well be the loss
        ((), 9.0, 34, "<module>"),  # it lasts longer than the device works
        (("sleep",), 6.6, 34, "<module>"),
    ],
)
def test_a_line_that_only_waits_for_the_device_is_not_blamed(calls, seconds, lost_percent, first):
    loop = {(replace(MAIN, calls=calls),): seconds, (MAIN, replace(DECODE, calls=("sort",))): 10 - seconds}
    finding = Finding(cause=Cause.MAIN_PROCESS, summary="", advice="", lost_percent=lost_percent)
    assert places(holding_up(loop, finding))[0].function == first


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["evaluate"], True),
        (["validate", FETCH], True),
        ([FETCH, "validate_image"], False),
        (["is_valid"], False),
    ],
)
def test_checking_a_record_is_not_validation(names, expected):
    frames = (name if name is FETCH else Frame(name, "/job/train.py", 1) for name in names)
    assert is_validating((MAIN, *frames)) == expected


def test_the_line_stays_when_a_neighbour_takes_the_free_core():
    monitor = Monitor()
    for sample in samples_of("lightning-worker"):
        monitor.add(sample)
    (episode,) = monitor.ledger.standing
    node = monitor.nodes[0]
    locator = Locator()
    locator.locate({}, [episode], {node.name: node})
    episode.open = False
    crowded = replace(episode.finding, cause=Cause.TOO_FEW_CORES, where=())
    next_one = Episode(node.name, crowded, episode.label, monitor.now, monitor.now)
    locator.locate({}, [next_one], {node.name: node})
    assert next_one.finding.where[0].function == "planted"


@pytest.mark.parametrize(
    ("loop", "advice", "workers"),
    [
        ({(MAIN, FETCH, DECODE): 9.0}, "That work is data loading: try num_workers=2", 2),
        (
            {(MAIN, FETCH): 0.2, (MAIN, DECODE): 9.0},
            "Make decode (data.py:41) cheaper",
            None,
        ),
        ({(MAIN, DECODE): 9.0}, "If decode (data.py:41) loads data, move it into a DataLoader and try", 2),
        ({(MAIN, FETCH): 0.2, (MAIN,): 9.0}, "Make the code at train.py:88 cheaper", None),
    ],
)
def test_stacks_tell_loading_from_other_work(loop, advice, workers):
    hedged = f"{IF_LOADING}try num_workers=2"
    finding = Finding(
        cause=Cause.NO_WORKERS, summary="idle: why", advice=hedged, suggested_workers=2, where=places(loop)
    )
    sharp = sharpen(finding, loop)
    assert sharp.advice.startswith(advice) and sharp.suggested_workers == workers
    assert sharpen(sharp, loop) == sharp


def test_only_names_are_taken_from_a_line_of_source():
    assert called_names("total += loss.item()  # not this()") == ("item",)
    assert called_names("login(\"secret(1)\", token='hf_x()')") == ("login",)


def test_a_torn_stack_is_dropped():
    frames = [{"name": name, "file": "a.py", "line": 1} for name in ("main", "work")]
    profile = {"name": 'Thread 1 "MainThread"', "samples": [[0, 1], [1], [0, 1], []]}
    document = json.dumps({"profiles": [profile], "shared": {"frames": frames}})
    text = f"py-spy> Sampling\n{document}\npy-spy> Wrote"
    stacks = parse_recording(1, text)
    assert stacks.stacks == ((0, 1),) and stacks.threads[0].samples == (0, 0)


@given(
    st.text()
    | st.from_regex(r'\{"profiles":\[\{"name":"","samples":\[\[-?\d\]\]\}\],"shared":\{"frames":\[\]\}\}')
)
def test_other_output_is_a_value_error(text):
    for parse in (parse_dump, parse_recording):
        try:
            assert not parse(1, text).threads
        except ValueError:
            continue


@cache
def samples_of(name):
    return list(Recording(RECORDINGS / f"{name}.jsonl.gz").samples())


def with_processes(name, change):
    return [
        replace(s, reading=replace(s.reading, processes=tuple(map(change, s.reading.processes))))
        if isinstance(s.reading, Profiles | StackDumps)
        else s
        for s in samples_of(name)
    ]


def findings_of(samples):
    monitor = Monitor()
    return [monitor.snapshot().nodes[0].findings for sample in samples if monitor.add(sample)]


@pytest.mark.parametrize(
    ("name", "share"),
    [("pool", 70), ("trainer-metrics", 70), ("lightning-worker", 70), ("lightning-loop", 38)],
)
def test_the_planted_function_leads_at_15_seconds_and_at_the_end(name, share):
    frames = findings_of(samples_of(name))
    for findings in (frames[15], frames[-1]):
        first = findings[0].where[0]
        assert (first.function, first.file) == ("planted", "planted.py")
        assert first.share_percent == pytest.approx(share, abs=15)


@pytest.mark.parametrize("name", ["hang", "trainer-metrics", "lightning-loop"])
def test_the_causes_are_the_same_where_stacks_are_refused(name):
    refused = findings_of(
        with_processes(name, lambda p: ProcessStacks(p.pid, trainer=p.trainer, problem="Yama"))
    )
    allowed = findings_of(samples_of(name))
    assert [[f.cause for f in each] for each in refused] == [[f.cause for f in each] for each in allowed]
    assert (refused[-1][0].where, refused[-1][0].where_summary) == ((), "no stacks: Yama")


def test_stacks_that_name_missing_frames_are_passed_over():
    assert findings_of(with_processes("pool", lambda p: replace(p, frames=p.frames[:1])))[-1][0].where == ()


def test_a_pause_in_validation_is_said_to_be():
    assert any("in validation" in line for line in findings_of(samples_of("trainer-metrics"))[-1][0].evidence)


HOSTILE = "<b>[red]\x1b[2Jx"


def hostile(process):
    rename = {"planted": HOSTILE}
    return replace(
        process, frames=tuple(replace(f, function=rename.get(f.function, f.function)) for f in process.frames)
    )


def test_the_report_has_the_line_the_tree_and_the_rate_as_text(tmp_path):
    publish(with_processes("lightning-worker", hostile), path := tmp_path / "run.gz")
    output = reporting.text("report", path)
    assert "% in <b>[red]?[2Jx (planted.py:30)" in output and reporting.fits_one_screen(output)
    page = reporting.text("report", path, "--format", "html")
    assert "In the code: too few loader workers" in page and "<b>&lt;b&gt;[red]?[2Jx</b>" in page
    assert reporting.data("report", path)["steps"]["steps_per_second"] == pytest.approx(4.9, rel=0.05)


def test_compare_goes_by_the_steady_rates_and_recalls_the_prediction():
    runs = [RECORDINGS / f"lightning-{name}.jsonl.gz" for name in ("worker", "loop")]
    assert reporting.data("compare", *runs)["steps"]["gain"] == pytest.approx(4.45 / 4.9, rel=0.05)
    assert "the advice predicted up to" in reporting.words("compare", *runs)
    assert (
        reporting.data("compare", runs[0], RECORDINGS / "pool.jsonl.gz")["steps"] is None
    )  # batches and steps


@synchronous
async def test_the_screen_shows_the_line_the_rate_and_the_profile():
    async with dashboard(session_at(Stored(with_processes("lightning-worker", hostile)))) as user:
        assert "% in <b>[red]?[2Jx (planted.py:30)" in user.text and "batches/s by loader" in user.text
        profile = await user.press("6")
        assert profile.index("innocent  planted.py:37") < profile.index("the training loop")


@synchronous
async def test_the_screen_shows_where_a_hung_job_stands():
    async with dashboard(session_at(Stored(samples_of("hang")))) as user:
        assert "rank 1 in Event.wait, ranks.py:55; rank 0 in all_reduce, ranks.py:63" in user.text
        stacks = await user.press("s")
        assert stacks.index("Condition.wait") < stacks.index("distributed_c10d.py")
        ranks = await user.press("4")
        assert ranks.index("GPU 1   stalled") < ranks.index("GPU 0   waiting") and "stands in" in ranks
