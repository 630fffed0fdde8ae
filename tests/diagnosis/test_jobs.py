"""The rules on recordings of jobs as other people write them, and as other machines would show them."""

import pytest
from msgspec.structs import replace

import perfmon
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples.devices import Gpus
from perfmon.samples.processes import Probes, Processes
from tests.rigs.job_cases import JOBS
from tests.rigs.samples import altered, gpus_with, views_of
from tests.rigs.scenarios import SCENARIOS

FAULTS = [name for name, job in JOBS.items() if job.cause]
HANGS = [name for name in FAULTS if JOBS[name].cause == "hang"]


@pytest.fixture
def recorded(fixtures):
    def samples(name):
        folder = "jobs" if name in JOBS else "runs"
        return list(Recording(fixtures / folder / f"{name}.jsonl.gz").samples())

    return samples


def top_cause(view):
    return view.findings[0].cause if view.findings else None


@pytest.mark.parametrize("name", FAULTS)
def test_the_cause_is_named_in_time_in_the_jobs_own_words(recorded, name):
    job, views = JOBS[name], views_of(recorded(name))
    in_time = views[min(int(job.deadline), len(views)) - 1 :]
    assert {top_cause(view) for view in in_time} == {job.cause}
    finding = views[-1].findings[0]
    assert job.says in " ".join([finding.summary, *finding.evidence, finding.advice])
    assert views[-1].verdict.state == (job.state or "stall")


@pytest.mark.parametrize("name", [name for name in JOBS if name not in FAULTS])
def test_a_job_that_is_healthy_or_at_rest_has_no_finding(recorded, name):
    views = views_of(recorded(name))
    assert len(views) > 30 and not any(view.findings for view in views)
    assert {view.verdict.state for view in views[6:]} == {JOBS[name].state or "healthy"}


@pytest.mark.parametrize("name", [name for name, job in JOBS.items() if job.working is not None])
def test_the_reports_working_share_leaves_out_spinning(fixtures, name):
    parts = perfmon.report(fixtures / "jobs" / f"{name}.jsonl.gz")["gpu_time"]
    working = sum(part["share"] for part in parts if part["state"] == "working")
    assert working == pytest.approx(JOBS[name].working, abs=0.07)


@pytest.mark.parametrize("name", [name for name in HANGS if JOBS[name].late])
def test_one_snapshot_of_a_hung_job_says_what_it_suspects(recorded, name):
    monitor, states = Monitor(), set()
    for sample in recorded(name):
        if monitor.add(sample):
            verdict = monitor.snapshot().nodes[0].verdict
            states.add(verdict.state)
            if not monitor.is_undecided():
                break
    assert "hung" in verdict.summary and states.isdisjoint(["healthy", "resting"])


@pytest.mark.parametrize("name", ["ranks-one-hangs", "ranks-one-hung"])
def test_the_stuck_rank_is_the_one_to_look_at(recorded, name):
    view = views_of(recorded(name))[-1]
    (finding,) = view.findings
    (stuck,) = (process for process in view.processes if process.role == "trainer" and process.rank == 1)
    assert (finding.pids, finding.devices) == ((stuck.pid,), stuck.devices)
    assert [gpu.state for gpu in view.gpus] == ["waiting", "stalled"]


def test_a_hang_is_one_episode_from_its_onset_and_ends_when_the_job_moves(recorded):
    samples, monitor = recorded("worker-hangs"), Monitor()
    shift = samples[-1].time - samples[0].time + 1
    resumed = [replace(sample, time=sample.time + shift) for sample in samples]
    views = views_of(samples + [sample for sample in resumed if sample.time < resumed[0].time + 3], monitor)
    assert [episode.cause for episode in monitor.episodes if episode.lost_seconds > 5] == ["hang"]
    assert top_cause(views[-1]) != "hang"


def test_periodic_pauses_have_their_length_and_period(recorded):
    (finding,) = views_of(recorded("logging"))[-1].findings
    assert finding.period_seconds == pytest.approx(4.2, abs=0.3) and "dips of 1.2 s" in finding.evidence[0]


def without_wchan(samples):
    def blank(looks):
        letters = {}
        for look, count in looks.items():
            letters[look[0]] = letters.get(look[0], 0) + count
        return letters

    def blind(probe):
        kinds = ("looks", "worker_looks", "thread_looks")
        return replace(probe, **{kind: blank(getattr(probe, kind)) for kind in kinds})

    return altered(
        samples, Probes, lambda probes: replace(probes, trainers=tuple(map(blind, probes.trainers)))
    )


# With neither wchan nor the system call, a timer cannot be told from a wait for data.
NEEDS_WCHAN = {"logging", "notebook"}


@pytest.mark.parametrize("name", [name for name in (*JOBS, *SCENARIOS) if name not in NEEDS_WCHAN])
def test_the_cause_holds_where_the_kernel_cannot_say_where_a_thread_sleeps(recorded, name):
    expected = (JOBS.get(name) or SCENARIOS[name]).cause
    assert top_cause(views_of(without_wchan(recorded(name)))[-1]) == expected


@pytest.mark.parametrize("name", ["no-workers", "slow-loop", "one-worker", "pool-io", "worker-hangs"])
@pytest.mark.parametrize("listed", ["nobody", "a host's PID"])
def test_a_trainer_that_the_driver_does_not_name_is_presumed(recorded, name, listed):
    def processes(gpu):
        return {"processes": () if listed == "nobody" else (replace(gpu.processes[0], pid=3_999_999),)}

    samples = altered(recorded(name), Processes, lambda table: replace(table, candidates=None))
    finding = views_of(gpus_with(samples, processes))[-1].findings[0]
    assert finding.cause == (JOBS.get(name) or SCENARIOS[name]).cause
    assert finding.cause == "hang" or "a guess" in finding.evidence[-1]


def rescaled(idle, top, limit):
    def change(gpu):
        watts = idle + (top - idle) * (gpu.power_watts - 70) / 630
        return {"power_watts": round(watts), "power_limit_watts": limit}

    return change


def per_package(gpu):
    """An MI250's first die reports the power of both."""
    if gpu.index % 2:
        return {"power_watts": None, "power_limit_watts": None}
    return {"power_watts": round(0.8 * gpu.power_watts), "power_limit_watts": 560}


POWER = {
    "T4": rescaled(27, 70, 70),
    "A40": rescaled(110, 300, 300),
    "GB10": rescaled(12, 100, None),
    "MI250": per_package,
    "none": lambda _: {"power_watts": None, "power_limit_watts": None},
}
RANKS = [
    name
    for name in (*SCENARIOS, *JOBS)
    if "straggler" in name or name.startswith(("ranks-", "healthy-ranks"))
]


@pytest.mark.parametrize("model", POWER)
@pytest.mark.parametrize("name", RANKS)
def test_ranks_are_judged_alike_whatever_a_gpu_draws_at_idle(recorded, name, model):
    expected = (JOBS.get(name) or SCENARIOS[name]).cause
    assert top_cause(views_of(gpus_with(recorded(name), POWER[model]))[-1]) == expected


@pytest.mark.parametrize("name", ["worker-hung", "stopped"])
def test_a_hang_shows_where_the_devices_activity_is_withheld(recorded, name):
    unknown = {"sm_percent": None, "recent_sm_percent": (), "memory_busy_percent": None}
    (finding,) = views_of(gpus_with(recorded(name), lambda _: unknown))[-1].findings
    assert finding.cause == "hang" and "processes alone" in finding.evidence[-1]


def test_ranks_that_all_spin_are_hung_in_a_log_with_no_processes(recorded):
    samples = [each for each in recorded("ranks-deadlock") if each.source in ("nvml", "clock")]
    assert any(isinstance(sample.reading, Gpus) for sample in samples)
    assert top_cause(views_of(gpus_with(samples, lambda _: {"processes": None}))[-1]) == "hang"
