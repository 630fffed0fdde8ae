"""When stacks are read."""

from perfmon.collectors.stacks.trigger import Signs, Trigger


def run(lost, seconds, trainers=1, hangs=lambda second: False):
    """The seconds at which bursts began, with their trainers, and those of dumps. A burst takes 4 s."""
    trigger, bursts, dumps, free_at = Trigger(), {}, [], 0
    for second in range(seconds):
        now = 1000.0 + second
        trigger.follow(now, dict.fromkeys(range(trainers), lost(second) < 0.95))
        trigger.add(now, 1.0, dict.fromkeys(range(trainers), Signs(lost(second), hangs(second), False)))
        if trigger.take_dump(now):
            dumps.append(second)
        elif second >= free_at and (chosen := trigger.take_burst(now)):
            bursts[second], free_at = chosen, second + 4
    return bursts, dumps


def test_nothing_is_read_of_a_job_that_starts_up_and_is_healthy():
    assert run(lambda second: 1.0 if second < 20 else 0.3 if second % 40 == 0 else 0.04, 600) == ({}, [])


def test_eight_stalled_trainers_are_each_read_at_once_and_then_seldom():
    bursts, _ = run(lambda second: 0.6, 300, trainers=8)
    assert sorted(pid for second, chosen in bursts.items() if second < 10 for pid in chosen) == list(range(8))
    assert sum(map(len, bursts.values())) <= 8 + 6


def test_a_whole_dip_is_sampled_from_before_its_start():
    bursts, _ = run(lambda second: 1.0 if second % 12 >= 8 else 0.0, 40)
    covered = {second + offset for second in bursts for offset in range(4)}
    assert covered >= set(range(19, 24))


def test_a_job_that_stands_still_is_dumped_soon_and_then_seldom():
    _, dumps = run(lambda second: 0.0, 300, hangs=lambda second: second >= 20)
    assert dumps[0] == 28 and len(dumps) <= 7
