import os

import pytest

from perfmon.collectors.slurm.devices import job_cores, job_gpus
from perfmon.parsers.slurm import Share
from perfmon.samples.devices import Gpu, GpuProcess, MigInstance

OURS = 100


def share(*places, cpu_ids=()):
    return Share(("n1",), frozenset(cpu_ids), None, len(places), frozenset(places))


def gpus(letters, held=""):
    """As NVML shows them: numbered from 0, whichever they are."""
    return [
        Gpu(
            f"GPU-{letter}",
            index,
            pci_address=address(letter),
            processes=(GpuProcess(OURS),) * (letter in held),
        )
        for index, letter in enumerate(letters)
    ]


def address(letter):
    return f"0000:0{letter}:00.0"


@pytest.fixture
def match(tmp_path):
    def match(share, visible, *, minors="", named=(), fenced=False):
        for minor, letter in enumerate(minors):
            folder = tmp_path / "proc/driver/nvidia/gpus" / address(letter)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "information").write_text(f"Model: \t\t Simulated\nDevice Minor: \t {minor}\n")
        return job_gpus(share, visible, [OURS], named, fenced_elsewhere=fenced, root=str(tmp_path))

    return match


def test_a_device_cgroup_shows_only_the_jobs_gpus_under_other_numbers(match):
    assert match(share(2, 3), gpus("cd"), named=["0", "1"]) == ("GPU-c", "GPU-d")


def test_a_login_outside_the_job_sees_them_all(match):
    assert match(share(1, 3), gpus("abcd"), minors="abcd", named=["0", "1"]) == ("GPU-b", "GPU-d")


def test_nvml_order_does_not_matter(match):
    assert match(share(0), gpus("dcba")) == ("GPU-a",)


def test_minor_numbers_in_another_order_need_evidence(match):
    assert match(share(0, 1), gpus("abcd"), minors="cdab") is None
    assert match(share(0, 1), gpus("abcd", held="d"), minors="cdab") == ("GPU-c", "GPU-d")
    assert match(share(0, 1), gpus("abcd", held="a"), minors="cdab") == ("GPU-a", "GPU-b")


def test_amd_render_nodes_in_another_order(match, tmp_path):
    for minor, letter in enumerate("cdab", 128):
        (tmp_path / f"sys/class/drm/renderD{minor}").mkdir(parents=True)
        (tmp_path / f"sys/class/drm/renderD{minor}/device").symlink_to(f"../../../{address(letter)}")
    assert match(share(0, 1), gpus("abcd", held="c")) == ("GPU-c", "GPU-d")


def test_from_inside_another_job_its_gpus_are_not_taken_for_this_ones(match):
    assert match(share(0), gpus("c"), fenced=True) is None


def test_a_gpu_that_is_fenced_off_is_known_by_its_address(match):
    assert match(share(0), gpus("c"), minors="abcd", fenced=True) == (address("a"),)


def test_uuids_in_the_environment_settle_it(match):
    assert match(share(0), gpus("abcd"), named=["GPU-c"]) == ("GPU-c",)
    parent = Gpu("GPU-e", 4, status="mig", mig_instances=(MigInstance("MIG-1", "1g.10gb"),))
    assert match(share(1), [*gpus("ab"), parent], named=["MIG-1"]) == ("GPU-e",)
    assert match(share(1), [*gpus("ab"), parent]) is None


def test_a_job_without_gpus_has_only_what_it_holds(match):
    assert match(share(), gpus("ab")) == ()
    assert match(share(), gpus("ab", held="b")) == ("GPU-b",)
    assert match(None, gpus("ab", held="b")) is None


def test_slurms_core_numbers_become_the_kernels(tmp_path):
    folder = tmp_path / "sys/devices/system/cpu"
    for core in range(8):  # two sockets that alternate, with the second threads last
        (topology := folder / f"cpu{core}/topology").mkdir(parents=True)
        (topology / "physical_package_id").write_text(f"{core % 2}\n")
        (topology / "thread_siblings_list").write_text(f"{core % 4},{core % 4 + 4}\n")
    (folder / "online").write_text("0-7\n")
    assert job_cores(share(cpu_ids=[2, 3, 4, 5]), [], str(tmp_path)) == "1-2,5-6"
    assert job_cores(share(cpu_ids=[8]), [], str(tmp_path)) is None


def test_the_affinity_of_the_jobs_processes_is_believed_first():
    count = len(os.sched_getaffinity(0))
    assert job_cores(share(cpu_ids=range(9000, 9000 + count)), [os.getpid()]) is not None
