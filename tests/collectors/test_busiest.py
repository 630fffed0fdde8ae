import os
from subprocess import PIPE

from perfmon.collectors.processes.busiest import BusiestProcesses
from perfmon.collectors.system import procfs
from tests.rigs.commands import python
from tests.rigs.waiting import wait_for

WORK = "import sys; sys.stdin.readline(); sum(range(10**7)); print(flush=True); sys.stdin.readline()"


def test_only_what_the_table_can_list_counts_as_busy():
    with python(WORK, stdin=PIPE) as living, python(WORK, stdin=PIPE) as zombie:
        finder = BusiestProcesses()
        finder.busiest(os.getuid(), 1.0, set())
        for process in (living, zombie):
            print(file=process.stdin, flush=True)
            process.stdout.readline()
        zombie.stdin.close()
        wait_for(lambda: procfs.stat(zombie.pid).state == "Z")
        busiest = finder.busiest(os.getuid(), 1.0, set())
        assert living.pid in busiest and zombie.pid not in busiest
