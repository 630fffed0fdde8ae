"""Rules and figures that need more ranks, cores or time than the recorded runs have."""

import itertools
import re

import pytest
from msgspec.structs import replace

from perfmon.diagnosis.verdict import job_verdict
from perfmon.monitor import Monitor
from perfmon.recording.reader import Recording
from perfmon.samples import Sample, Tick
from perfmon.samples.devices import Gpus
from perfmon.samples.host import CoreTimes
from perfmon.samples.job import Job, Jobs
from perfmon.samples.processes import MpiSamples, Process, Processes, ProcessTimes, RankSamples
from perfmon.samples.topology import Endpoint, Topology
from tests.rigs.samples import altered, gpus_with, probes_with, processes_with, views_of
from tests.rigs.standard_node import START, UPTIME, SimulatedNode


def always(second, trainer):
    return True


def folded(samples):
    monitor = Monitor()
    for sample in samples:
        monitor.add(sample)
    return monitor


def findings(samples):
    return folded(samples).snapshot().nodes[0].findings


def one_starved():
    return SimulatedNode(gpus=1, cores=16, workers=2, starved=always).samples(12)


def test_the_advised_workers_count_all_ranks_against_the_cores():
    roomy = findings(SimulatedNode(gpus=8, cores=128, workers=2, starved=always).samples(12))
    tight = findings(SimulatedNode(gpus=8, cores=32, workers=2, starved=always).samples(12))
    assert len(roomy) == len(tight) == 8
    assert {f.suggested_workers for f in roomy} <= {5, 6} and roomy[0].expected_gain == pytest.approx(
        2.25, abs=0.15
    )
    assert {f.suggested_workers for f in tight} <= {3, 4} and tight[0].expected_gain < 1.8


def test_full_cores_in_a_job_name_the_slurm_option():
    job = Sample("simulated", "slurm", START, START, Jobs((Job("7", cores="0-1", pids=(10_000,)),)))
    samples = processes_with(one_starved(), cores="1-2")
    (finding,) = findings([job, *samples])
    assert finding.cause == "too-few-cores" and re.search("--cpus-per-task=[67],", finding.advice)


@pytest.mark.parametrize("look", ["D rpc_wait_bit_killable", "I ptlrpc_set_wait", "S request_wait_answer"])
def test_network_file_systems_are_storage(look):
    (finding,) = findings(probes_with(one_starved(), worker_looks={look: 17, "R": 3}))
    assert finding.cause == "slow-storage"


def test_what_may_not_be_read_is_not_guessed():
    (finding,) = findings(probes_with(one_starved(), denied=True, looks={"S": 10}))
    assert finding.cause == "host-stall" and "may not be read" in finding.evidence[-1]


def test_one_odd_second_does_not_change_the_cause():
    samples = SimulatedNode(gpus=1, cores=16, workers=2, starved=always).samples(30)
    odd = probes_with([s for s in samples if s.time == START + 6], worker_looks={"D": 400})
    monitor = folded(
        [s for s in samples if s.time < START + 6] + odd + [s for s in samples if s.time > START + 6]
    )
    assert [episode.cause for episode in monitor.episodes] == ["too-few-workers"]


def test_a_straggler_is_named_with_its_own_cause():
    node = SimulatedNode(workers=2, starved=lambda second, trainer: trainer == 5, in_step=True)
    view = folded(node.samples(12)).snapshot().nodes[0]
    straggler, own = view.findings
    assert (straggler.cause, own.cause) == ("straggler", "too-few-workers")
    assert straggler.devices == own.devices == (view.gpus[5].id,)
    assert "GPUs 0-4,6-7 only look busy" in straggler.evidence[1]
    assert [gpu.state for gpu in view.gpus].count("waiting") == 7


def test_peers_at_full_power_are_not_waiting():
    samples = SimulatedNode(workers=2, starved=lambda second, trainer: trainer == 5).samples(12)
    assert [finding.cause for finding in findings(samples)] == ["too-few-workers"]


def test_episodes_have_their_start_length_and_loss():
    node = SimulatedNode(
        gpus=1, cores=16, workers=2, starved=lambda second, _: 20 <= second < 50 or second >= 80
    )
    first, second = folded(node.samples(100)).episodes
    assert (first.open, second.open) == (False, True)
    assert first.start - START == pytest.approx(19, abs=1) and first.end - first.start == pytest.approx(
        31, abs=2
    )
    assert first.lost_seconds == pytest.approx(30 * 0.575, rel=0.06)


def test_a_silent_node_goes_stale_while_the_rest_go_on():
    samples = SimulatedNode("a", starved=always).samples(10) + SimulatedNode("b").samples(20)
    silent, alive = folded(sorted(samples, key=lambda sample: sample.time)).snapshot().nodes
    assert silent.stale and not silent.findings and silent.gpus[0].sm_percent is None
    assert alive.verdict.state == "healthy"


def test_a_step_in_the_wall_clock_changes_no_finding():
    stepped = [replace(s, wall=s.wall - 3600 * (s.time > START + 5)) for s in one_starved()]
    assert findings(stepped) == findings(one_starved())


def test_a_reused_pid_inherits_nothing():
    def table(started, uptime):
        return Processes(uptime, (Process(5, started, 1, "a", "user", "a"),))

    readings = [
        (0, table(1, 100)),
        (0, ProcessTimes((5,), (10,))),
        (1, table(100.5, 101)),
        (1, ProcessTimes((5,), (400,))),
        (1, Tick(1)),
    ]
    monitor = folded(Sample("n", "processes", START + time, START, reading) for time, reading in readings)
    assert monitor.snapshot().nodes[0].processes[0].cpu_percent is None


def test_a_rank_far_from_its_gpu_is_marked():
    samples = SimulatedNode(gpus=2, cores=16).samples(3)
    ids = [gpu.id for gpu in next(s.reading for s in samples if isinstance(s.reading, Gpus)).gpus]
    ends = tuple(Endpoint(f"GPU{n}", {}, ids[n], numa_node=n) for n in range(2))
    topology = Sample("simulated", "topology", START, START, Topology(ends, {0: "0-7", 1: "8-15"}))
    pinned = processes_with(samples, cores="0-3")
    processes = folded([topology, *pinned]).snapshot().nodes[0].processes
    assert [p.far_from_device for p in processes if p.role == "trainer"] == [False, True]


@pytest.mark.parametrize(
    ("shares", "slow"), [([71, 2], (101,)), ([39, 39], None), ([28, 15], None), ([90, 5, 6, 4], None)]
)
def test_the_slow_mpi_rank_has_the_least_mpi_time(shares, slow):
    ranks = tuple(Process(100 + n, 1, 1, "a.out", "user", "a.out", rank=n) for n in range(len(shares)))
    profile = MpiSamples(tuple(RankSamples(100 + n, 100, share) for n, share in enumerate(shares)))
    found = findings(
        Sample("n", "any", START, START, reading) for reading in (Processes(9, ranks), profile, Tick(1))
    )
    assert [(f.cause, f.pids) for f in found] == ([("straggler", slow)] if slow else [])


def at(percent, watts):
    return {"sm_percent": percent, "recent_sm_percent": (percent,) * 6, "power_watts": watts}


SPINNING = at(100, 120) | {"memory_busy_percent": 0}


def test_attaching_to_a_job_that_is_wholly_starved():
    samples = probes_with(
        one_starved(), looks={"S do_sys_poll": 10}, worker_looks={"D nfs_wait_on_request": 20}
    )
    assert [finding.cause for finding in findings(gpus_with(samples, lambda _: at(0, 70)))] == [
        "slow-storage"
    ]


def test_a_hung_rank_is_never_at_rest_while_its_peers_spin():
    node = SimulatedNode(gpus=4, cores=16, workers=0, in_step=True, starved=lambda _, trainer: trainer == 0)
    samples = probes_with(node.samples(60), looks={"S futex_wait": 10}, worker_looks={})
    samples = altered(samples, ProcessTimes, lambda times: replace(times, cpu_ms=(0,) * len(times.pids)))
    found = findings(gpus_with(samples, lambda gpu: SPINNING if gpu.index else at(0, 70)))
    assert (found[0].cause, len(found[0].waiting_devices)) == ("hang", 3)
    assert "rank 0 (GPU 0) is stuck" in found[0].summary


@pytest.mark.parametrize(("same_number", "causes"), [(True, []), (False, ["straggler"])])
def test_unequal_power_is_a_straggler_among_ranks_but_not_in_a_sweep(same_number, causes):
    samples = gpus_with(
        SimulatedNode(gpus=2, in_step=True).samples(12), lambda gpu: at(99, 300 + 300 * gpu.index)
    )
    if same_number:
        samples = processes_with(samples, rank=0)
    assert [finding.cause for finding in findings(samples)] == causes


@pytest.mark.parametrize(("tasks", "cores_per_task"), [(1, 16), (8, 2), (None, None)])
def test_advice_never_shrinks_an_allocation(tasks, cores_per_task):
    """Under torchrun, one task holds all eight ranks."""
    pids = tuple(10_000 + 100 * rank for rank in range(8))
    job = Job("7", nodes=1, tasks=tasks, cores_per_task=cores_per_task, cores="0-15", pids=pids)
    samples = SimulatedNode(cores=16, workers=2, starved=always).samples(12)
    full = altered(samples, CoreTimes, lambda times: replace(times, idle=(0,) * 16))
    finding = findings([Sample("simulated", "slurm", START, START, Jobs((job,))), *full])[0]
    asked = int(re.search(r"--cpus-per-task=(\d+)", finding.advice)[1])
    assert finding.cause == "too-few-cores" and 40 <= asked * (tasks or 1) <= 64


def test_a_lock_of_the_driver_is_not_storage():
    samples = probes_with(one_starved(), worker_looks={"D os_acquire_mutex": 17, "R": 3})
    assert [finding.cause for finding in findings(samples)] != ["slow-storage"]
    samples = probes_with(one_starved(), looks={"D uvm_mutex_lock": 7, "R": 3})
    assert folded(samples).snapshot().nodes[0].processes[0].disk_percent == 0


def test_a_pinned_loader_is_known_before_pytorch_named_its_threads(fixtures):
    samples = Recording(fixtures / "runs" / "server-pinned.jsonl.gz").samples()
    unnamed = probes_with(processes_with(list(samples), name="python"), pin_cpu_ms=None)
    assert [finding.cause for finding in findings(unnamed)] == ["workers-blocked"]


def test_eight_ranks_that_take_turns_are_not_healthy():
    turn = itertools.count()

    def one_late(reading):
        """In each second, two ranks are late by a third of it each."""
        late = {next(turn) % 8: (0, 0, 100, 100, 100, 100), next(turn) % 8: (100, 100, 100, 0, 0, 100)}
        gpus = (replace(gpu, recent_sm_percent=late.get(gpu.index, (100,) * 6)) for gpu in reading.gpus)
        return Gpus(tuple(gpus))

    monitor = folded(altered(SimulatedNode(in_step=True).samples(30), Gpus, one_late))
    (finding,) = monitor.snapshot().nodes[0].findings
    assert "take turns" in finding.summary and finding.lost_percent == pytest.approx(67, abs=3)
    spun, lost = (
        sum(totals().values()) for totals in (monitor.ledger.lost_busy_totals, monitor.ledger.lost_totals)
    )
    assert spun / lost == pytest.approx(7 / 8, abs=0.02)


def test_a_hung_rank_is_named_across_nodes():
    def node(name, first_rank):
        samples = SimulatedNode(name, gpus=2, cores=16, workers=0, in_step=True, starved=always).samples(30)
        samples = altered(samples, ProcessTimes, lambda times: replace(times, cpu_ms=(0, 0)))
        samples = altered(
            probes_with(samples, looks={"S futex_wait": 10}, worker_looks={}),
            Processes,
            lambda t: replace(t, processes=tuple(replace(p, rank=p.rank + first_rank) for p in t.processes)),
        )
        return gpus_with(samples, lambda gpu: at(0, 70) if first_rank + gpu.index == 3 else SPINNING)

    nodes = folded(sorted(node("a", 0) + node("b", 2), key=lambda sample: sample.time)).snapshot().nodes
    verdict, _ = job_verdict(nodes)
    assert verdict.summary == "The job is hung: rank 3 (GPU 1 on b) is stuck, and 3 others must wait"
    assert nodes[0].verdict.state == "stall"


def test_starting_expires():
    computing = SimulatedNode(gpus=1, cores=4, workers=0, starved=always, restart_every=1000).samples(140)
    young = processes_with(probes_with(computing, looks={"R": 10}, worker_looks={}), started=UPTIME - 1)
    views = views_of(gpus_with(young, lambda _: at(0, 70)))
    assert {view.verdict.state for view in views[:110]} == {"starting"}
    assert [finding.cause for finding in views[-1].findings] == ["host-stall"]
