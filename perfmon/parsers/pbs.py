"""What PBS says of a job: `qstat -f`, as text or as JSON. The JSON is often invalid."""

import json
import re
from dataclasses import dataclass
from datetime import datetime

Attributes = dict[str, str]  # named as the text form names them, such as Resource_List.ncpus

_JSON_LINE = re.compile(r'( +)"([^"]{1,200})":\s?(.*?),?')
_JOB_INDENT, _ATTRIBUTE_INDENT = 8, 12  # qstat indents its JSON by four spaces a level
_SIZE = re.compile(r"([0-9]{1,18})([kmgtp]?)([bw]?)", re.IGNORECASE)
_WORD_BYTES = 8
_DURATION = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9})(?:\.[0-9]*)?")


@dataclass(frozen=True)
class Share:
    """What a job was given on one host, in all its chunks there. None where it did not ask."""

    cores: int | None = None
    memory_bytes: int | None = None
    gpus: int | None = None


@dataclass(frozen=True)
class PbsJob:
    id: str
    name: str | None
    user: str | None
    state: str  # one letter: R for running, Q for queued...
    used_seconds: int | None  # as of the server's last poll of the job
    started: datetime | None  # in local time
    limit_seconds: int | None
    cores: int | None  # on all hosts
    ranks: int | None
    shares: dict[str, Share]  # by host; the first runs the script

    def share_of(self, host: str) -> Share:
        distinct = set(self.shares.values())
        if len(distinct) == 1:  # so it does not matter that a host's name may not be PBS's
            return distinct.pop()
        own = (share for name, share in self.shares.items() if _short(name) == _short(host))
        return next(own, Share())


def _short(host: str) -> str:
    return host.partition(".")[0].lower()


def parse_jobs(text: str) -> list[PbsJob]:
    """Every job in the output, in either form."""
    found = _from_json(text) or _from_json_lines(text) or _from_text(text)
    return [_job(job_id, attributes) for job_id, attributes in found.items() if "job_state" in attributes]


def _from_json(text: str) -> dict[str, Attributes]:
    try:
        jobs = json.loads(text, strict=False, parse_int=str, parse_float=str)["Jobs"]
        return {job_id: _flattened(attributes) for job_id, attributes in jobs.items()}
    except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
        return {}


def _flattened(attributes: dict[str, object]) -> Attributes:
    flat: Attributes = {}
    for name, value in attributes.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{part}": str(each) for part, each in value.items()}
        else:
            flat[name] = str(value)
    return flat


def _from_json_lines(text: str) -> dict[str, Attributes]:
    """By the layout, which is sound even where a value has a bad escape or is a bare 005."""
    jobs: dict[str, Attributes] = {}
    attributes: Attributes = {}
    group = ""
    for match in filter(None, map(_JSON_LINE.fullmatch, text.split("\n"))):
        indent, name, value = len(match[1]), match[2], match[3]
        if indent == _JOB_INDENT and value == "{":
            attributes = jobs.setdefault(name, {})
        elif indent == _ATTRIBUTE_INDENT and value == "{":
            group = name
        elif indent == _ATTRIBUTE_INDENT:
            attributes.setdefault(name, _json_value(value))
        elif indent > _ATTRIBUTE_INDENT:
            attributes.setdefault(f"{group}.{name}", _json_value(value))
    return jobs


def _json_value(text: str) -> str:
    if not text.startswith('"'):
        return text
    try:
        return str(json.loads(text, strict=False))
    except ValueError:
        return text.strip('"')


def _from_text(text: str) -> dict[str, Attributes]:
    jobs: dict[str, Attributes] = {}
    attributes: Attributes = {}
    for line in re.sub(r"\n(\t| {8})", "", text).split("\n"):  # long values are wrapped in mid-word
        name, equals, value = line.partition(" = ")
        if line.startswith("Job Id: "):
            attributes = jobs.setdefault(line.removeprefix("Job Id: ").strip(), {})
        elif equals:
            attributes.setdefault(name.strip(), value.strip())
    return jobs


def _job(job_id: str, attributes: Attributes) -> PbsJob:
    return PbsJob(
        id=job_id,
        name=attributes.get("Job_Name"),
        user=attributes.get("Job_Owner", "").partition("@")[0] or None,
        state=attributes["job_state"],
        used_seconds=_seconds(attributes.get("resources_used.walltime", "")),
        started=_local_time(attributes.get("stime", "")),
        limit_seconds=_seconds(attributes.get("Resource_List.walltime", "")),
        cores=_count(attributes.get("Resource_List.ncpus", "")),
        ranks=_count(attributes.get("Resource_List.mpiprocs", "")),
        shares=_shares(attributes.get("exec_host", ""), attributes.get("exec_vnode", "")),
    )


def _shares(exec_host: str, exec_vnode: str) -> dict[str, Share]:
    """Both list the job's chunks in one order: a/0*2+b/0*2, and (a:ncpus=2)+(b[0]:ncpus=1+b[1]:ncpus=1)."""
    hosts = [chunk.partition("/")[0] for chunk in exec_host.split("+") if chunk]
    chunks = re.findall(r"\(([^()]*)\)", exec_vnode)
    if len(chunks) != len(hosts):
        return dict.fromkeys(hosts, Share())
    by_host: dict[str, str] = {}
    for host, chunk in zip(hosts, chunks, strict=True):
        by_host[host] = f"{by_host.get(host, '')}+{chunk}"
    return {host: _share(resources) for host, resources in by_host.items()}


def _share(resources: str) -> Share:
    def total(name: str) -> int | None:
        read = _size if name == "mem" else _count
        amounts = (read(value) for value in re.findall(f":{name}=([^:+]*)", resources))
        known = [amount for amount in amounts if amount is not None]
        return sum(known) if known else None

    return Share(total("ncpus"), total("mem"), total("ngpus"))


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else None


def _size(text: str) -> int | None:
    match = _SIZE.fullmatch(text)
    if not match:
        return None
    shift = 10 * " kmgtp".index(match[2].lower() or " ")
    size = (int(match[1]) << shift) * (_WORD_BYTES if match[3].lower() == "w" else 1)
    return size if size < 2**63 else None


def _seconds(text: str) -> int | None:
    match = _DURATION.fullmatch(text)
    if not match:
        return None
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _local_time(text: str) -> datetime | None:
    try:
        return datetime.strptime(text, "%a %b %d %H:%M:%S %Y")
    except ValueError:
        return None
