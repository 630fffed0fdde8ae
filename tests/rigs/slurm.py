"""A real Slurm cluster on loopback, with nodes n1, n2... of two fake GPUs each, and the user alice.

@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster(accounting=True) as cluster:
        yield cluster
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.rigs.waiting import wait_for

SCRIPT = Path(__file__).with_name("slurm-cluster.sh")
PERFMON = str(Path(sys.executable).with_name("perfmon"))
TASK = "srun sh -c 'touch task-$SLURM_JOB_ID-$SLURM_PROCID; exec sleep 600'"
PROGRAMS = ("slurmctld", "slurmd", "srun", "munged", "ip", "unshare", "nsenter", "setpriv")
ACCOUNTING_PROGRAMS = ("slurmdbd", "mariadbd")


@contextlib.contextmanager
def slurm_cluster(nodes=2, *, cgroups=True, accounting=False, configuration=""):
    """Skips the test where no cluster can be started."""
    if os.getuid():
        pytest.skip("a test cluster needs root")
    missing = [name for name in PROGRAMS + ACCOUNTING_PROGRAMS * accounting if not shutil.which(name)]
    if missing:
        pytest.skip(f"a test cluster needs {', '.join(missing)}")
    if cgroups and not os.access("/sys/fs/cgroup/freezer/cgroup.procs", os.W_OK):
        pytest.skip("a test cluster with cgroups needs cgroup v1")
    if subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True
    ).returncode:
        pytest.skip("a test cluster needs namespaces")
    options = {
        "NODES": str(nodes),
        "CGROUP": "v1" if cgroups else "none",
        "ACCT": str(int(accounting)),
        "EXTRA_CONF": configuration,
    }
    with tempfile.TemporaryDirectory(prefix="perfmon-slurm-") as folder:
        os.chmod(folder, 0o755)
        subprocess.run([SCRIPT, "start", folder], env=os.environ | options, check=True)
        try:
            cluster = Cluster(Path(folder))
            if cluster.run(sys.executable, "-c", "import perfmon", check=False).returncode:
                pytest.skip("an ordinary user cannot run this perfmon: install it outside /root")
            yield cluster
        finally:
            subprocess.run([SCRIPT, "stop", folder], check=True)


class Cluster:
    """Commands run as alice on the login node, in `home`; or with on="n1" outside any job on that node."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"

    def command(self, *argv, on=None, root=False):
        how = ["node", self.folder, on] if on else ["root" if root else "user", self.folder]
        return [str(word) for word in (SCRIPT, *how, *argv)]

    def run(self, *argv, on=None, root=False, check=True):
        command = self.command(*argv, on=on, root=root)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90)
        assert not (check and done.returncode), f"{argv}: {done.stdout[-500:]}{done.stderr[-2000:]}"
        return done

    @contextlib.contextmanager
    def start(self, *argv, on=None):
        """A Popen with piped output. The cluster has its own PIDs, so use its `kill_inside(signal_name)`."""
        command = self.command("sh", "-c", 'echo $$; exec "$@"', "sh", *argv, on=on)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:
            process.inner_pid = int(process.stdout.readline())
            process.kill_inside = lambda name: self.signal(name, process.inner_pid)
            try:
                yield process
            finally:
                if process.poll() is None:
                    process.kill_inside("KILL")
                    process.kill()

    def signal(self, name, pid):
        self.run("sh", "-c", f"kill -{name} {pid}", check=False)

    def submit(self, script, *options, wait=True, root=False):
        """Run a line of shell as a batch job. Returns its id, by default once the script has begun."""
        wrapped = f"touch began-$SLURM_JOB_ID; {script}"
        job = self.run("sbatch", "--parsable", *options, "--wrap", wrapped, root=root).stdout.strip()
        if wait:
            wait_for((self.home / f"began-{job}").exists)
        return job

    def state(self, job):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").stdout.strip()

    def steps(self, job):
        """The names of the job's running steps."""
        return self.run("squeue", "-h", "-s", "-j", job, "-o", "%j").stdout.split()

    def cancel_all(self):
        def numbered_steps():
            return [
                step
                for step in self.run("squeue", "-h", "-s", "-o", "%i").stdout.split()
                if step[-1].isdigit()
            ]

        # Steps go first: one whose srun has died spends seconds trying to reach it.
        if steps := numbered_steps():
            self.run("scancel", *steps, root=True, check=False)
            wait_for(lambda: not set(steps) & set(numbered_steps()))
        self.run("scancel", "--partition=gpu", root=True, check=False)
        wait_for(lambda: not self.run("squeue", "-h").stdout)
