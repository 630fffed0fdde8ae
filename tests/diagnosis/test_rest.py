"""Whether an idle or spinning device is at rest or hung, for each place that its process may sleep."""

import itertools

import pytest
from msgspec.structs import replace

from perfmon.samples.processes import Probes, ProcessTimes, Sockets
from tests.rigs.samples import altered, gpus_with, probes_with, processes_with, views_of
from tests.rigs.standard_node import SimulatedNode

NONE, LISTENS, CALLS = Sockets(0, 0), Sockets(1, 0), Sockets(0, 1)


def figures(busy, memory, watts):
    return lambda _: {
        "sm_percent": busy,
        "recent_sm_percent": (busy,) * 6,
        "memory_busy_percent": memory,
        "power_watts": watts,
    }


def asleep(look, device, gpus=1, command="python train.py", **probe):
    node = SimulatedNode(gpus=gpus, cores=4, workers=0, starved=lambda *_: True, in_step=gpus > 1)
    samples = altered(node.samples(26), ProcessTimes, lambda times: replace(times, cpu_ms=(0,) * gpus))
    samples = probes_with(samples, looks={look: 10}, worker_looks={}, queued_ms=0, **probe)
    return gpus_with(processes_with(samples, command=command), device)


def outcome(samples):
    view = views_of(samples)[-1]
    return view.findings[0].cause if view.findings else view.verdict.state


@pytest.mark.parametrize(
    ("look", "sockets", "expected"),
    [
        ("S ep_poll", LISTENS, "resting"),
        ("S ep_poll", NONE, "resting"),
        ("S do_sys_poll", LISTENS, "resting"),
        ("S pipe_read", NONE, "resting"),
        ("S futex_wait", LISTENS, "unknown"),
        ("S hrtimer_nanosleep", NONE, "unknown"),
        ("S futex_wait", NONE, "hang"),
        ("S ep_poll", CALLS, "hang"),
        ("S do_sys_poll", CALLS, "hang"),
        ("D nfs_wait_on_request", NONE, "hang"),
        ("T", LISTENS, "hang"),
    ],
)
def test_an_idle_device_rests_only_if_its_loop_waits_for_input(look, sockets, expected):
    assert outcome(asleep(look, figures(0, 0, 70), sockets=sockets)) == expected


def test_a_thread_that_serves_beside_a_sleeping_main_thread_is_no_proof_of_rest():
    assert outcome(asleep("S do_sys_poll", figures(0, 0, 70), sockets=LISTENS, loop_thread=5)) == "unknown"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("VLLM::Worker_TP1", "resting"),
        ("/opt/env/bin/python3 -m sglang.launch_server --tp 2", "resting"),
        ("/opt/env/bin/python /opt/env/bin/vllm serve model", "resting"),
        ("python grpo.py --vllm_mode colocate", "hang"),
        ("/home/user/vllm/bin/python train.py", "hang"),
        ("python vllm-tune.py", "hang"),
    ],
)
def test_a_server_is_known_by_its_program_and_not_by_a_flag(command, expected):
    assert outcome(asleep("S futex_wait", figures(0, 0, 70), gpus=2, command=command)) == expected


@pytest.mark.parametrize(("ms_each", "expected"), [(0.03, "hang"), (1.0, "healthy")])
def test_a_loop_that_only_polls_takes_no_steps(ms_each, expected):
    seconds = itertools.count()

    def waking(probes):
        wakeups = 200 * next(seconds)
        counters = {"loop_wakeups": wakeups, "loop_cpu_ms": round(wakeups * ms_each)}
        return replace(probes, trainers=tuple(replace(probe, **counters) for probe in probes.trainers))

    assert outcome(altered(asleep("S futex_wait", figures(100, 0, 90), gpus=2), Probes, waking)) == expected


@pytest.mark.parametrize(("busy", "expected"), [(100, "hang"), (97, "unknown")])
def test_with_no_process_to_ask_a_light_model_is_not_called_hung(busy, expected):
    samples = asleep("R", figures(busy, 1, 85))
    assert outcome([sample for sample in samples if sample.source != "processes"]) == expected
