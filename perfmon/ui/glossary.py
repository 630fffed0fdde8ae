"""What each figure means. The help lists it, and the pointer brings it up over the figure itself."""

from typing import NamedTuple


class Term(NamedTuple):
    name: str
    meaning: str
    places: tuple[str, ...] = ()  # the keys of the columns, or the labels, under which it is found


GLOSSARY = {
    "Timeline": (
        Term("lowest", "the least busy device that the job holds: the one to suspect", ("devices",)),
        Term("mean", "the hatched part reaches up to the mean of those devices"),
        Term("busy cores", "how many of the allowed cores were working", ("cores",)),
        Term("steps", "steps per second, from zero to the highest in sight", ("steps",)),
        Term("steps/s", "the mean of the last 20 s, and by what it was counted", ("title",)),
        Term("left", "the time to the last step, at the rate of the last minutes", ("title",)),
        Term("━━ stall", "while a device was kept waiting; a gap means no reading", ("stall",)),
    ),
    "GPUs": (
        Term("SM busy", "time in which any kernel ran, even one that waits for other ranks", ("bar", "sm")),
        Term(
            "history", "the latest readings, newest at the right; the dips of a stall are red", ("history",)
        ),
        Term("tensor", "how much of the tensor cores' capacity is used (Hopper and later)", ("tensor",)),
        Term("mem busy", "time in which memory was read or written, not how full it is", ("busy",)),
        Term(
            "memory",
            "in use, of the total; the driver's own reserve is left out",
            ("fill", "memory", "short_memory"),
        ),
        Term("power", "draw and limit; 100% busy at low power is often only waiting", ("power", "watts")),
        Term("°C  MHz", "core temperature and SM clock", ("heat", "clock")),
        Term(
            "PCIe NVLink", "bytes arriving each second from the host, and from other GPUs", ("pcie", "link")
        ),
        Term("–", "unknown, which never counts as zero or as a stall"),
    ),
    "States": (
        Term("held", "a process has claimed the device, whether or not it gives it work", ("held",)),
        Term("working", "held and busy; its bar is in the colour of HEALTHY", ("working",)),
        Term("stalled", "held, and kept waiting; its bar is in the colour of STALL", ("stalled",)),
        Term("dipped", "busy at this moment, in a stall that comes and goes or has just ended", ("dipped",)),
        Term("waiting", "looks busy, but waits for a slower rank; in the colour of WARNING", ("waiting",)),
        Term("underfed", "a tile that spends more time in loads than in execution", ("underfed",)),
        Term("idle resting", "held, and given no work; resting is by design", ("idle", "resting")),
        Term("free  other", "held by no process; held by one that is not the job's", ("free", "other")),
    ),
    "Tiles": (
        Term("▆ exec", "running the model", ("exec", "bar", "bars")),
        Term("▄ pload", "loading a section's program", ("pload", "bar", "bars")),
        Term("▂ aload", "loading a section's arguments", ("aload", "bar", "bars")),
        Term("· idle", "on a held tile, time spent waiting for the host", ("idle", "bar", "bars")),
        Term("chkpt quiesce", "housekeeping, normally about 0", ("chkpt", "quiesce")),
        Term("busy", "the latest readings of all but idle, newest at the right", ("history",)),
    ),
    "Host": (
        Term(
            "cores", "each core's load, by NUMA node; a dot is a core that is not allowed", ("cores", "NUMA")
        ),
        Term("allowed", "what the job's allocation, affinity, cpuset and quota leave it", ("job", "busy")),
        Term(
            "memory shm",
            "in use without file cache, of the limit; /dev/shm carries batches",
            ("memory", "mem", "shm"),
        ),
        Term(
            "disk NFS",
            "bytes read and written each second, by the whole node",
            ("disk", "NFS", "read", "write"),
        ),
        Term("net IB", "bytes in and out each second, on Ethernet and InfiniBand", ("net", "IB")),
        Term("waits", "time in which some task waited for a core, for I/O or for memory", ("waits",)),
        Term("iowait", "time that cores idled with I/O outstanding", ("iowait",)),
        Term("efficiency", "the job's CPU time over allocated cores × elapsed time, as in seff", ("CPU",)),
    ),
    "Processes": (
        Term("CPU", "100% is one core; for loader workers, the mean of those that work", ("cpu",)),
        Term("waits", "time that the trainer is blocked waiting for its next batch", ("wait",)),
        Term("steps/s", "over the last 20 s, from a progress bar, the loader or TensorBoard", ("steps",)),
        Term("stands in", "what a rank called, and from which line, at the last look", ("stands",)),
        Term("queued", "time ready to run with no core free", ("queued",)),
        Term("disk", "time blocked on a disk or a network file system", ("disk",)),
        Term("asleep", "the rest. These four are read in a stall and in the process views", ("asleep",)),
        Term("cores", "its affinity; 'far' means none of them is near its GPU", ("cores",)),
        Term("memory", "resident; for the workers together, shared pages count once", ("memory",)),
        Term("in MPI", "a rank's time inside MPI libraries; the slow rank has the least", ("bar", "mpi")),
    ),
    "Nodes and events": (
        Term("devices", "a bar for each device, as high as it is busy", ("devices",)),
        Term("lowest mean", "the least busy of the devices at work, and their mean", ("lowest", "mean")),
        Term("lost", "the idle time that an event cost, summed over its devices", ("lost",)),
    ),
}


def explain(section: str, place: str | None) -> str | None:
    """The meaning of what stands in that column or after that label."""
    terms = [term for term in GLOSSARY.get(section, ()) if place in term.places]
    return "\n".join(f"{term.name}: {term.meaning}" for term in terms) or None
