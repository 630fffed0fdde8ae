"""A stand-in for a PBS server: qstat and qselect, which answer for one simulated job."""

import getpass
import json
import os
import shlex
import time

JOB = "48211.pbs01.example.org"
QSTAT = """#!/bin/sh
cd {folder}
echo "$*" >>qstat.calls
test -e qstat.error && exec cat qstat.error >&2
test "$2" = -F && exec cat qstat.json
exec cat qstat.txt
"""


def attributes(hosts, cores, ranks, state):
    chunk = f"ncpus={cores}:mem=4194304kb:ngpus=1"
    return {
        "Job_Name": "train",
        "Job_Owner": f"{getpass.getuser()}@login1",
        "resources_used": {"walltime": "00:09:30"},
        "job_state": state,
        "exec_host": "+".join(f"{host}/0*{cores}" for host in hosts),
        "exec_vnode": "+".join(f"({host}:{chunk})" for host in hosts),
        "Resource_List": {
            "mpiprocs": ranks * len(hosts),
            "ncpus": cores * len(hosts),
            "walltime": "01:00:00",
        },
        "stime": time.ctime(time.time() - 600),
        "Variable_List": {"SEED": "BARE", "PROMPT": "QUOTE", "PROJECT": "moonshot"},
    }


def as_json(job_id, job):
    """With the two faults of the real thing: a bare number with leading zeros, and a bad escape."""
    text = json.dumps({"pbs_server": "pbs01", "Jobs": {job_id: job}}, indent=4, separators=(",", ":"))
    return text.replace('"BARE"', "005").replace("QUOTE", r"it\'s")


def as_text(job_id, job):
    lines = []
    for name, value in job.items():
        if name == "Variable_List":
            value = ",".join(f"{key}={each}" for key, each in value.items())
        parts = value.items() if isinstance(value, dict) else [("", value)]
        lines += [f"    {name}{part and '.'}{part} = {each}" for part, each in parts]
    wrapped = ("\n\t".join(line[start : start + 60] for start in range(0, len(line), 60)) for line in lines)
    return "\n".join([f"Job Id: {job_id}", *wrapped, ""])


class Server:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "qstat").write_text(QSTAT.format(folder=shlex.quote(str(folder))))
        (folder / "qselect").write_text(f"#!/bin/sh\necho {JOB}\n")
        for program in ("qstat", "qselect"):
            (folder / program).chmod(0o755)
        self.environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self.describe()

    def describe(self, hosts=("gpu01", "gpu02"), cores=1, ranks=1, state="R", job_id=JOB):
        """`cores` and `ranks` are those of each host."""
        job = attributes(hosts, cores, ranks, state)
        (self.folder / "qstat.json").write_text(as_json(job_id, job))
        (self.folder / "qstat.txt").write_text(as_text(job_id, job))

    def refuse(self, words):
        (self.folder / "qstat.error").write_text(f"qstat: {words}\n")

    def calls(self):
        log = self.folder / "qstat.calls"
        return log.read_text().splitlines() if log.exists() else []
