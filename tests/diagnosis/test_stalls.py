"""When a device counts as stalled, from its readings alone."""

import pytest
from msgspec.structs import replace

from perfmon.diagnosis.verdict import job_verdict
from perfmon.monitor import Monitor
from perfmon.samples import Sample, Sources, Tick
from perfmon.samples.devices import Gpu, GpuProcess, Gpus
from perfmon.samples.job import Job, Jobs

HELD = (GpuProcess(77),)


def gpu(percents, index=0, **fields):
    fields = {"processes": HELD} | fields
    if percents is None:
        return Gpu(f"GPU-{index}", index, **fields)
    fine = tuple(percents) if isinstance(percents, list) else (percents,) * 6
    return Gpu(
        f"GPU-{index}", index, sm_percent=fine[-1], recent_sm_percent=fine, recent_seconds=1.0, **fields
    )


def play(seconds, also=None, monitor=None):
    """Each item is a second's GPU, GPUs or failure. Gives the node's view after each."""
    monitor, views = monitor or Monitor(), []
    for time, reading in enumerate(seconds, 1000):
        if isinstance(reading, str):
            monitor.add(Sample("n", "nvml", time, time, None, "failed", reading))
        elif reading:
            monitor.add(
                Sample("n", "nvml", time, time, Gpus(reading if isinstance(reading, tuple) else (reading,)))
            )
        if also:
            monitor.add(Sample("n", "slurm", time, time, also))
        monitor.add(Sample("n", "clock", time, time, Tick(1.0)))
        views.append(monitor.snapshot().nodes[0])
    return views


def stalled(seconds):
    return "".join("S" if view.findings else "." for view in play(seconds))


@pytest.mark.parametrize("percent", [0, 30, 60, 70])
def test_a_stall_shows_within_3_s_and_clears(percent):
    marks = stalled([gpu(97)] * 10 + [gpu(percent)] * 12 + [gpu(97)] * 8)
    assert "S" not in marks[:10] and marks[12:22] == "S" * 10 and "S" not in marks[25:]


def test_the_share_and_the_time_lost():
    (finding,) = play([gpu(100)] * 10 + [gpu(40)] * 20)[-1].findings
    assert finding.lost_percent == 60 and finding.lost_seconds == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize(
    "seconds",
    [
        [gpu(86)] * 30,
        [gpu(97)] * 9 + [gpu([97, 97, 0, 0, 0, 97])] + [gpu(97)] * 9,
        [gpu(97)] * 9 + [gpu(None)] * 9,
        [gpu(97)] * 9 + ["no answer"] * 9,
        [gpu(97)] * 9 + [None] * 9,
        [gpu(97)] * 9 + [gpu(0, processes=())] * 9,
        [gpu(9, processes=(GpuProcess(77, graphics=True),))] * 20,
        [gpu(0)] * 40,
        [gpu([0, 60, 0, 0, 0, 0])] + [gpu(0)] * 15 + [gpu(97)] * 9,
        [gpu(97)] * 9 + [gpu(0, processes=(GpuProcess(78),))] * 9,
    ],
    ids=[
        "little headroom",
        "a hiccup",
        "unknown",
        "failed",
        "silent",
        "let go",
        "a desktop",
        "never worked",
        "start-up",
        "the next job",
    ],
)
def test_what_is_no_stall(seconds):
    assert "S" not in stalled(seconds)


def test_recurring_dips_do_not_flicker():
    marks = stalled(([gpu(98)] * 5 + [gpu(0)] * 2) * 8)
    assert "." not in marks[13:]


def test_a_short_gap_after_each_long_step_stops_counting():
    assert "S" not in stalled(([gpu(100)] * 11 + [gpu(0)]) * 6)[30:]


def test_a_long_rest_is_no_stall():
    views = play([gpu(97)] * 9 + [gpu(0)] * 40)
    assert views[12].verdict.state == "stall" and views[-1].verdict.state == "resting"


def test_each_device_is_judged_alone():
    node = tuple(gpu(20 if n == 5 else 100, n, processes=(GpuProcess(100 + n),)) for n in range(16))
    (finding,) = play([node] * 8)[-1].findings
    assert finding.devices == ("GPU-5",)


def test_a_failed_source_greys_out_its_figures_and_recovers():
    views = play([gpu(97, power_watts=500)] * 3 + ["no answer in 5 s", gpu(97, power_watts=500)])
    failed, mended = views[3].gpus[0], views[4].gpus[0]
    assert (failed.status, failed.sm_percent, failed.power_watts) == ("stale", None, None)
    assert "no answer" in failed.note and (mended.status, mended.power_watts) == ("ok", 500)


@pytest.mark.parametrize(("reason", "causes"), [("power-cap", []), ("hardware-thermal", ["throttled"])])
def test_only_a_brake_is_throttling(reason, causes):
    slowed = gpu(99, clock_reasons=(reason,), sm_clock_mhz=990, max_sm_clock_mhz=1980)
    views = play([slowed] * 6 + [replace(slowed, clock_reasons=())] * 6)
    assert [finding.cause for finding in views[5].findings] == causes and not views[-1].findings


def test_in_a_job_only_its_gpus_count_and_they_are_matched_by_id():
    job = Jobs((Job("7", gpus=("GPU-1", "0000:12:00.0"), pids=(77,), elapsed_seconds=300),))
    node = (
        gpu(30, 0, processes=(GpuProcess(5),)),
        gpu(99, 1),
        gpu(0, 2, processes=(), pci_address="0000:12:00.0"),
    )
    view = play([node] * 12, also=job)[-1]
    assert [(finding.cause, finding.devices) for finding in view.findings] == [("unused-device", ("GPU-2",))]
    assert [each.ours for each in view.gpus] == [False, True, True]


@pytest.mark.parametrize(
    ("vendor", "variable", "check"),
    [
        ("nvidia", "CUDA_VISIBLE_DEVICES", "torch.cuda"),
        ("intel", "ZE_AFFINITY_MASK", "torch.xpu"),
        ("gaudi", "HABANA_VISIBLE_MODULES", "torch.hpu"),
        ("neuron", "NEURON_RT_VISIBLE_CORES", "xla"),
    ],
)
def test_advice_on_an_unused_device_is_in_its_vendors_words(vendor, variable, check):
    (beside_work,) = play([(gpu(99, vendor=vendor), gpu(0, 1, vendor=vendor))] * 12)[-1].findings
    job = Jobs((Job("7", gpus=("GPU-0",), pids=(77,), elapsed_seconds=300),))
    (alone,) = play([gpu(0, vendor=vendor, processes=())] * 12, also=job)[-1].findings
    assert variable in beside_work.advice and check in alone.advice


def test_a_device_that_hovers_near_the_threshold_does_not_flicker():
    assert "." not in stalled(([gpu(76)] * 7 + [gpu(85)] * 7) * 5)[8:]


def test_a_stall_clears_for_a_job_whose_best_is_86_percent():
    assert "S" not in stalled([gpu(40)] * 20 + [gpu(86)] * 20)[24:]


def test_long_dips_that_cost_enough_keep_the_stall_standing():
    assert "." not in stalled(([gpu(100)] * 17 + [gpu(0)] * 3) * 6)[39:]


def test_rare_dips_each_show_and_are_listed_as_one_episode():
    seconds, monitor = ([gpu(100)] * 57 + [gpu(0)] * 3) * 4 + [gpu(100)] * 9, Monitor()
    assert stalled(seconds).count(".S") == 4
    play(seconds, monitor=monitor)
    (episode,) = monitor.episodes
    assert (episode.dips, round(episode.period), round(episode.lost_seconds)) == (4, 60, 12)


def test_a_lost_gpu_is_a_warning_beside_healthy_ones():
    view = play([(gpu(99), gpu(None, 1, status="lost", processes=None))] * 5)[-1]
    assert view.verdict.state == "warning" and "GPU 1 is lost" in view.verdict.summary


def test_a_lost_gpu_on_one_of_several_nodes_leads_the_jobs_verdict():
    monitor = Monitor()
    for time in range(1000, 1006):
        for name, reading in (("a", gpu(99)), ("b", gpu(None, status="lost", processes=None))):
            monitor.add(Sample(name, "nvml", time, time, Gpus((reading,))))
            monitor.add(Sample(name, "clock", time, time, Tick(1.0)))
    verdict, findings = job_verdict(monitor.snapshot().nodes)
    assert (verdict.state, verdict.summary) == ("warning", "b: GPU 0 is lost, and cannot be judged")
    assert [finding.cause for finding in findings] == ["device-fault"]


def test_two_short_stalls_an_hour_apart_are_two_episodes():
    monitor = Monitor()
    play([gpu(100)] * 20 + [gpu(0)] * 3 + [gpu(100)] * 3600 + [gpu(0)] * 3 + [gpu(100)] * 9, monitor=monitor)
    assert [(episode.period, round(episode.lost_seconds)) for episode in monitor.episodes] == [(None, 3)] * 2


def test_each_vendors_gpus_have_labels_of_their_own():
    amd = [replace(gpu(20, n, vendor="amd", processes=(GpuProcess(9),)), id=f"amd{n}") for n in range(2)]
    view = play([(gpu(99), gpu(99, 1), *amd)] * 8)[-1]
    assert [each.label for each in view.gpus] == ["GPU 0", "GPU 1", "AMD 0", "AMD 1"]
    assert view.findings[0].summary.startswith("AMD GPUs 0-1 are idle 80%")


@pytest.mark.parametrize("processes", [None, ()], ids=["no list", "an empty list"])
@pytest.mark.parametrize(("percent", "memory"), [(50, 0), (33, 60 << 30), (3, 120 << 20), (3, 60 << 30)])
def test_a_mostly_idle_device_is_never_healthy(processes, percent, memory):
    views = play([gpu(percent, processes=processes, memory_used_bytes=memory)] * 20)
    assert "healthy" not in {view.verdict.state for view in views}
    assert bool(views[-1].findings) == (percent > 10 or memory > 1 << 30)


def test_a_brake_with_the_clock_at_its_top_is_no_throttling():
    braked = gpu(99, clock_reasons=("hardware-slowdown",), sm_clock_mhz=1980, max_sm_clock_mhz=1980)
    assert "S" not in stalled([braked] * 8)


def test_a_driver_that_has_not_answered_is_waited_for():
    monitor = Monitor()
    for reading in (Sources(("nvml",)), Tick(1.0)):
        monitor.add(Sample("n", "clock", 1000, 1000, reading))
    assert monitor.snapshot().nodes[0].verdict.summary == "Waiting for the driver" and monitor.is_undecided()
