"""The allow-list: each field that may be in an anonymised recording, as it is or through a stand-in.

A field that is not listed is left out, so one that is added later cannot leak. Text is kept only where it is
perfmon's own, the kernel's, or the name of a model of hardware.
"""

from collections.abc import Callable
from typing import Any

from perfmon import samples
from perfmon.anonymous.names import StandIns
from perfmon.samples import devices, health, host, job, processes, progress, run, stacks, topology

Replacer = Callable[[StandIns, Any], Any]


class Allowed:
    def __init__(self, kept: str, **replaced: Replacer) -> None:
        self.kept = kept.split()
        self.replaced = replaced


ALLOWED: dict[type, Allowed] = {
    samples.Sample: Allowed("source time wall reading status", node=StandIns.node, message=StandIns.message),
    samples.Tick: Allowed("interval"),
    samples.Sources: Allowed("accelerators"),
    samples.LeadIn: Allowed("until"),
    devices.Gpus: Allowed("gpus driver seconds"),
    devices.Gpu: Allowed(
        "index vendor pci_address status sm_percent recent_sm_percent recent_seconds memory_busy_percent "
        "memory_used_bytes memory_total_bytes memory_reserved_bytes power_watts power_limit_watts "
        "energy_joules temperature_celsius sm_clock_mhz max_sm_clock_mhz memory_clock_mhz clock_reasons "
        "processes mig_instances vacant memory_used_percent device_index",
        id=StandIns.device,
        name=StandIns.hardware,
        note=StandIns.message,
    ),
    devices.GpuProcess: Allowed("pid memory_bytes sm_percent graphics", name=StandIns.program),
    devices.MigInstance: Allowed("name memory_used_bytes memory_total_bytes pids", id=StandIns.device),
    devices.GpuDetails: Allowed("gpus"),
    devices.GpuDetail: Allowed(
        "pcie_rx_bytes_per_second pcie_tx_bytes_per_second pcie_bytes_per_second link_rx_bytes_per_second "
        "link_tx_bytes_per_second sm_active_percent tensor_active_percent float_active_percent "
        "dram_active_percent",
        id=StandIns.device,
    ),
    health.HealthChecks: Allowed("gpus"),
    health.GpuHealth: Allowed(
        "uncorrected_errors remapping_pending remapping_failed pcie_width max_pcie_width pcie_generation "
        "max_pcie_generation link_errors events",
        id=StandIns.device,
    ),
    health.DriverEvent: Allowed("name meaning count seconds_ago"),
    devices.Tiles: Allowed("tiles seconds platform"),
    devices.Tile: Allowed(
        "id idle_percent exec_percent pload_percent aload_percent chkpt_percent quiesce_percent pid",
        user=StandIns.user,
        command=StandIns.command,
    ),
    host.CoreTimes: Allowed("clock idle iowait"),
    host.Host: Allowed(
        "allowed_cores numa_cores quota_cores memory_total_bytes memory_used_bytes memory_limit_bytes "
        "shm_used_bytes shm_total_bytes pressure disk network nfs infiniband"
    ),
    host.Pressure: Allowed("cpu io memory"),
    host.Traffic: Allowed("read_bytes written_bytes"),
    host.HostEnergy: Allowed("zones"),
    host.EnergyZone: Allowed("id name joules wraps_at_joules"),
    processes.Processes: Allowed("uptime processes unseen chosen dead candidates"),
    processes.Process: Allowed(
        "pid started parent state threads resident_bytes cores quota_cores rank cpu_user_seconds "
        "cpu_system_seconds read_bytes written_bytes watched distributed libraries",
        name=StandIns.program,
        user=StandIns.user,
        command=StandIns.command,
        launch=StandIns.launch,
    ),
    processes.ProcessTimes: Allowed("pids cpu_ms writes"),
    processes.Writes: Allowed("pid sent_bytes stored_bytes"),
    processes.Probes: Allowed("seconds trainers"),
    processes.TrainerProbe: Allowed(
        "pid looks queued_ms pin_cpu_ms workers worker_looks ready_batches denied loop_thread loop_cpu_ms "
        "loop_wakeups threads thread_looks sockets"
    ),
    processes.WorkerProbe: Allowed("pid queued_ms major_faults"),
    processes.ThreadProbe: Allowed("id cpu_ms queued_ms runs"),
    processes.Sockets: Allowed("listening outgoing"),
    processes.Footprints: Allowed("processes"),
    processes.Footprint: Allowed("pid private_kib proportional_kib resident_kib"),
    processes.WorkerMemory: Allowed("worker"),
    processes.MpiSamples: Allowed("ranks"),
    processes.RankSamples: Allowed("pid samples in_mpi"),
    progress.StepCounts: Allowed("counts"),
    progress.StepCount: Allowed("pid source key count total of_epoch age_seconds"),
    stacks.Profiles: Allowed("seconds age_seconds processes"),
    stacks.ProcessStacks: Allowed(
        "pid stacks threads trainer rank", frames=StandIns.frame, problem=StandIns.message
    ),
    stacks.ThreadStacks: Allowed("samples", name=StandIns.thread),
    stacks.StackDumps: Allowed("processes"),
    job.Jobs: Allowed("jobs"),
    job.Job: Allowed(
        "elapsed_seconds limit_seconds nodes tasks cores_per_task cores cpu_seconds memory_used_bytes "
        "memory_cache_bytes memory_limit_bytes gpu_count pids scheduler core_count",
        id=StandIns.job,
        name=StandIns.job_name,
        user=StandIns.user,
        gpus=StandIns.device,
        array_id=StandIns.job,
    ),
    job.Scheduler: Allowed(
        "name cores_request gpus_request run_request run_gpus_request gibibytes mebibytes binding"
    ),
    topology.Topology: Allowed("endpoints numa_cores", note=StandIns.message),
    topology.Endpoint: Allowed(
        "driver pci_address numa_node cores",
        id=StandIns.device,
        name=StandIns.hardware,
        label=StandIns.hardware,
        links=StandIns.links,
    ),
    run.RunResult: Allowed(
        "exit_status real_seconds user_seconds sys_seconds largest_resident_bytes read_bytes written_bytes "
        "counters cores all_cpu_seconds",
        command=StandIns.command,
        counters_note=StandIns.message,
        job=StandIns.job,
    ),
}
