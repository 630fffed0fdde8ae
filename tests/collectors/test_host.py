import asyncio
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfmon.collectors.base import Failed, LatestReadings, Settings
from perfmon.collectors.host.collector import HostCollector, parse_core_times, parse_nfs
from perfmon.collectors.processes.table import parse_rank
from perfmon.collectors.system import procfs
from perfmon.collectors.system.limits import Limits, memory_in_use
from perfmon.samples.host import Pressure, Traffic

MOUNT = """device files:/{0} mounted on /{1} with fstype nfs4 statvers=1.1
\topts:\trw
\tbytes:\t9 9 0 0 {2} 70 1 1
"""
V2 = "sys/fs/cgroup/a"


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def test_a_node_with_everything(tmp_path):
    root = tree(
        tmp_path,
        {
            "proc/stat": "cpu  9 9 9 9 9 9 9 9\ncpu0 5 0 5 100 7 0 0 3 0 0\ncpu2 5 0 5 200 1 0 0 0 0 0\n",
            "proc/self/cgroup": "0::/a/b\n",
            "proc/self/mountstats": MOUNT.format("data", "data", 500)
            + MOUNT.format("data/alice", "again", 501)  # the same counters, a moment later
            + MOUNT.format("home", "home", 20),
            "proc/self/mountinfo": "30 1 0:50 / /data rw\n31 1 0:50 /alice /again rw\n"
            "32 1 0:40 / /home rw - autofs\n33 32 0:51 / /home rw\n",
            **{
                f"proc/pressure/{name}": "some avg10=0.00 total=5000\nfull total=1\n"
                for name in ("cpu", "io", "memory")
            },
            "sys/devices/system/node/node0/cpulist": "0-1\n",
            "sys/devices/system/node/node1/cpulist": "2\n",
            "sys/devices/system/node/node2/cpulist": "\n",
            "sys/block/nvme0n1/device/model": "",
            "sys/block/nvme0n1/stat": "1 0 10 0 1 0 4 0 0 0 0\n",
            "sys/block/md0/stat": "1 0 10 0 1 0 4 0 0 0 0\n",
            "sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data": "25\n",
            "sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data": "50\n",
            f"{V2}/cpu.max": "150000 100000\n",
            f"{V2}/b/cpu.max": "max 100000\n",
            f"{V2}/memory.max": "1000000\n",
            f"{V2}/b/memory.max": "max\n",
            f"{V2}/memory.stat": "anon 300\nfile 9000\nshmem 20\n",
        },
    )
    cores, host = asyncio.run(HostCollector(Settings(), LatestReadings(), root).read())
    assert (cores.idle, cores.iowait) == ((110, None, 201), 8)
    assert host.numa_cores == {0: "0-1", 1: "2"} and host.pressure == Pressure(5, 5, 5)
    assert (host.quota_cores, host.memory_limit_bytes, host.memory_used_bytes) == (1.5, 1_000_000, 320)
    assert (host.disk, host.nfs, host.infiniband) == (
        Traffic(5120, 2048),
        Traffic(521, 140),
        Traffic(100, 200),
    )


def test_a_multipath_nvme_disk_counts_once(tmp_path):
    subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys0"
    files = {"proc/stat": "cpu0 1 1 1 1 1 1 1 1\n"}
    for disk in (f"{subsystem}/nvme0n1", "sys/block/nvme0c0n1"):
        files |= {f"{disk}/device/model": "", f"{disk}/stat": "1 0 10 0 1 0 4 0 0 0 0\n"}
    root = tree(tmp_path, files)
    (tmp_path / "sys/block/nvme0n1").symlink_to(tmp_path / subsystem / "nvme0n1")
    _, host = asyncio.run(HostCollector(Settings(), LatestReadings(), root).read())
    assert host.disk == Traffic(5120, 2048)


def test_what_is_absent_is_unknown(tmp_path):
    _, host = asyncio.run(
        HostCollector(
            Settings(), LatestReadings(), tree(tmp_path, {"proc/stat": "cpu0 1 1 1 1 1 1 1 1\n"})
        ).read()
    )
    assert [
        host.disk,
        host.nfs,
        host.infiniband,
        host.pressure,
        host.quota_cores,
        host.memory_limit_bytes,
    ] == [None] * 6


def test_cgroup_v1_takes_the_tightest_level(tmp_path):
    cpu, memory = "sys/fs/cgroup/cpu/job", "sys/fs/cgroup/memory/job"
    files = {
        "proc/self/cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n",
        f"{cpu}/cpu.cfs_quota_us": "50000\n",
        f"{cpu}/cpu.cfs_period_us": "100000\n",
        f"{cpu}/step/cpu.cfs_quota_us": "-1\n",
        f"{cpu}/step/cpu.cfs_period_us": "100000\n",
        f"{memory}/memory.limit_in_bytes": "4096\n",
        f"{memory}/step/memory.limit_in_bytes": "9223372036854771712\n",
        f"{memory}/memory.stat": "total_cache 900\ntotal_rss 100\ntotal_shmem 5\n",
    }
    limits = Limits(root=tree(tmp_path, files))
    limit, folder = limits.memory_limit()
    assert (limits.quota_cores(), limit, memory_in_use(folder)) == (0.5, 4096, 105)


def test_an_unreadable_stat_file_is_a_failure():
    with pytest.raises(Failed):
        parse_core_times("", 0)


@given(st.binary(max_size=15).filter(lambda name: b"\0" not in name))
def test_a_process_name_cannot_shift_the_fields(name):
    real = procfs.read_bytes("/proc/self/stat")
    stat = procfs.parse_stat(b"1 (" + name + b") " + real.rpartition(b") ")[2])
    assert (stat.name, stat.parent, stat.is_user_process) == (
        name.decode(errors="replace"),
        os.getppid(),
        True,
    )


@given(st.binary(max_size=200))
def test_garbage_gives_nothing(data):
    assert procfs.parse_stat(data) is None and parse_nfs(*[data.decode(errors="replace")] * 2) is None
    assert parse_rank(data)[0] is None


def test_ranks_of_one_launch_share_a_hash_and_torchrun_outranks_slurm():
    first = parse_rank(b"SLURM_PROCID=0\0RANK=3\0MASTER_ADDR=a\0MASTER_PORT=1\0")
    second = parse_rank(b"RANK=4\0MASTER_ADDR=a\0MASTER_PORT=1\0")
    other = parse_rank(b"RANK=4\0MASTER_ADDR=a\0MASTER_PORT=2\0")
    assert (first[0], second[0]) == (3, 4) and first[1] == second[1] != other[1]


def test_a_batch_script_is_no_rank():
    assert parse_rank(b"SLURM_PROCID=0\0SLURM_JOB_ID=7\0")[0] is None
    assert parse_rank(b"SLURM_PROCID=0\0SLURM_JOB_ID=7\0SLURM_STEP_ID=0\0")[0] == 0
