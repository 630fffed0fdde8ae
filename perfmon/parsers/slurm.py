"""What Slurm says of a job: `scontrol -d show job`, and the paths of its cgroups."""

import re
from dataclasses import dataclass

from perfmon.parsers.hostlist import expand_hostlist
from perfmon.units import MIB, parse_ranges

# A name may hold spaces and newlines, so it runs up to the fields that follow it.
_HEAD = re.compile(
    r"^JobId=(?P<id>[0-9]+) (?P<ids>(?:\w+=\S* )*?)JobName=(?P<name>.{0,1024}?)"
    r"(?:\s+(?:SLUID|HetJobIdSet|PackJobIdSet)=\S*){0,3}"
    r"\s+UserId=(?P<user>[^\s(]*)(?:\((?P<uid>[0-9]{1,10})\))? GroupId=",
    re.MULTILINE | re.DOTALL,
)
_FIELD = re.compile(r"(?<!\S)([\w/]+)=(\S*)")
_SHARE = re.compile(r"(?<!\S)Nodes=(\S+) CPU_IDs=(\S*) Mem=([0-9]{1,12})(?: GRES\w*=(\S*))?")
# gpu:2(IDX:0-1), gpu:a100:2(IDX:0,3), gpu(IDX:0-1) and gpu:a100(CNT:2)
_GPUS = re.compile(
    r"(?:^|,)(?:gres[:/])?gpu(?::[^(,]*?)??(?::([0-9]{1,6}))?(?:\((IDX|CNT):([^)]*)\)|(?=,|$))"
)
_DURATION = re.compile(r"(?:([0-9]{1,6})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})")

JOB_FOLDER = re.compile(r"job_([0-9]+)|s[0-9A-Z]{13}")  # the second is a SLUID, which holds no job id
_JOB_PATH = re.compile(
    rf"(.*?/(?:slurm(?:_[^/]+)?(?=/uid_)|[^/]*slurmstepd\.scope))(?:/uid_[0-9]+)?/(?:{JOB_FOLDER.pattern})(?:/|$)"
)


@dataclass(frozen=True)
class Share:
    """What a job was given on each of some nodes."""

    nodes: tuple[str, ...]
    cpu_ids: frozenset[int]  # Slurm's own numbers, not the kernel's
    memory_bytes: int | None
    gpu_count: int
    gpu_places: frozenset[int]  # in the node's list of GPUs in Slurm, which is not NVML's


@dataclass(frozen=True)
class Allocation:
    id: str
    array_id: str | None  # 9_1
    name: str
    user: str
    uid: int | None
    state: str
    reason: str | None
    elapsed_seconds: int | None
    limit_seconds: int | None
    nodes: tuple[str, ...]
    tasks: int | None
    cores_per_task: int | None
    shares: tuple[Share, ...]

    def share_of(self, node: str) -> Share | None:
        if len(self.shares) == 1:  # so it does not matter that a host's name may not be Slurm's
            return self.shares[0]
        return next((share for share in self.shares if node in share.nodes), None)


def parse_allocations(text: str) -> list[Allocation]:
    """Every job in the output, in its many-line or its one-line form."""
    heads = list(_HEAD.finditer(text))
    ends = [*(head.start() for head in heads[1:]), len(text)]
    return [_allocation(head, text[head.end() : end]) for head, end in zip(heads, ends, strict=False)]


def _allocation(head: re.Match[str], body: str) -> Allocation:
    body = re.split(r"\sCommand=", body, maxsplit=1)[0]  # the user's own text follows
    fields = dict(reversed(_FIELD.findall(f"{head['ids']} {body}")))
    array_id = f"{fields['ArrayJobId']}_{fields.get('ArrayTaskId')}" if "ArrayJobId" in fields else None
    reason = fields.get("Reason", "None")
    return Allocation(
        id=head["id"],
        array_id=array_id,
        name=head["name"],
        user=head["user"],
        uid=int(head["uid"]) if head["uid"] else None,
        state=fields.get("JobState", "UNKNOWN"),
        reason=None if reason == "None" else reason,
        elapsed_seconds=parse_duration(fields.get("RunTime", "")),
        limit_seconds=parse_duration(fields.get("TimeLimit", "")),
        nodes=_nodes(fields.get("NodeList", "")),
        tasks=_count(fields.get("NumTasks", "")),
        cores_per_task=_count(fields.get("CPUs/Task", "")),
        shares=tuple(_share(*found) for found in _SHARE.findall(body)),
    )


def _share(nodes: str, cpu_ids: str, mebibytes: str, gres: str) -> Share:
    count = 0
    places: set[int] = set()
    for number, kind, detail in _GPUS.findall(gres):
        listed = parse_ranges(detail) if kind == "IDX" else frozenset()
        count += _count(number) or len(listed) or _count(detail) or 0
        places |= listed
    return Share(_nodes(nodes), parse_ranges(cpu_ids), int(mebibytes) * MIB or None, count, frozenset(places))


def _nodes(hostlist: str) -> tuple[str, ...]:
    try:
        return () if hostlist == "(null)" else tuple(expand_hostlist(hostlist))
    except ValueError:
        return ()


def _count(text: str) -> int | None:
    return int(text) or None if text.isdecimal() and len(text) < 10 else None


def parse_duration(text: str) -> int | None:
    """Such as 1-02:03:04. None for UNLIMITED and the like."""
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_slurm_cgroup(text: str) -> str | None:
    """From /proc/PID/cgroup: the cgroup that holds all of that node's jobs, if the process is in one."""
    paths = (line.split(":", 2)[-1] for line in text.splitlines())
    return next((match[1] for path in paths if (match := _JOB_PATH.match(path))), None)


def parse_stepd_title(title: str) -> str | None:
    """The job id in "slurmstepd: [3385.0]"."""
    match = re.match(r"slurmstepd: \[([0-9]+)\.", title)
    return match[1] if match else None


def parse_version(text: str) -> tuple[int, int] | None:
    """The year and month in "slurm 22.05.8" or "slurm-wlm 21.08.5"."""
    match = re.search(r"^slurm\S* ([0-9]{1,4})\.([0-9]{1,2})", text, re.MULTILINE)
    return (int(match[1]), int(match[2])) if match else None
