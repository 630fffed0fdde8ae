from perfmon.model.families import find_families
from perfmon.samples.processes import Process

TRAIN = "python train.py"
SERVER = "python -c from multiprocessing.forkserver import main"
SPAWNED = "python -c from multiprocessing.spawn import spawn_main"


def process(pid, parent, command=TRAIN, name="python"):
    return Process(pid, 0.0, parent, name, "user", command)


def workers(processes, holders):
    return {
        pid: ([w.pid for w in f.workers], f.guessed) for pid, f in find_families(processes, holders).items()
    }


def test_named_workers_leave_out_decoys_and_their_own_children():
    table = [
        process(2, 1),
        process(3, 2, name="pt_data_worker"),
        process(4, 2),
        process(5, 3, name="pt_data_worker"),
    ]
    assert workers(table, {2}) == {2: ([3], False)}


def test_a_fork_servers_workers_belong_to_the_trainer_even_with_no_device():
    table = [process(2, 1), process(3, 2, SERVER), process(4, 3, SERVER, "pt_data_worker")]
    assert workers(table, set()) == {2: ([4], False)}


def test_unnamed_workers_are_a_guess():
    tracker = process(4, 2, "python -c from multiprocessing.resource_tracker import main")
    table = [process(2, 1), process(3, 2, SPAWNED), tracker, process(5, 2, SERVER), process(6, 5, SERVER)]
    assert workers(table, {2}) == {2: ([3, 6], True)}


def test_ranks_started_by_rank_0_are_not_its_workers():
    table = [process(2, 1), process(3, 2), process(4, 3, name="pt_data_worker")]
    assert workers(table, {2, 3}) == {2: ([], False), 3: ([4], False)}


def test_a_worker_that_holds_a_device_is_still_a_worker():
    assert workers([process(2, 1), process(3, 2, name="pt_data_worker")], {2, 3}) == {2: ([3], False)}


def test_a_very_deep_tree():
    (family,) = find_families([process(pid, pid - 1, f"level {pid}") for pid in range(2, 3000)], {2}).values()
    assert len(family.helpers) == 2997
