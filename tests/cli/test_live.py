"""`perfmon --once`, `--json` and `doctor`, on real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.rigs import vendor_tools
from tests.rigs.commands import once, perfmon, python, refusal, started
from tests.rigs.live_collectors import without_nvml
from tests.rigs.workloads import PERFMON, ordinary_user

BUSY = "print(flush=True)\nwhile True: pass"
needs_root = pytest.mark.skipif(
    not ordinary_user(), reason="needs root, and an installation that others may run"
)


def open_to_all(folder):
    """pytest's own folders are private."""
    for path in (folder, *folder.parents):
        if "/pytest-of-" in str(path):
            path.chmod(0o755)


def by_pid(node):
    return {process["pid"]: process for process in node["processes"]}


def nodes(process):
    return (json.loads(line)["nodes"][0] for line in process.stdout)


def test_json_has_the_documented_shape(job):
    snapshot = json.loads(perfmon("--json", "--once", environment=job.environment).stdout)
    (node,) = snapshot["nodes"]
    assert snapshot["version"] == 1 and snapshot["time"].endswith("Z")
    assert node["job"] is None and node["simulated"] and node["tiles"] == []
    assert node["host"]["cores"] == os.cpu_count()
    assert 0 <= node["host"]["busy_cores"] <= node["host"]["allowed_cores"]
    (gpu,) = node["gpus"]
    assert (gpu["index"], gpu["status"], gpu["memory_total_bytes"]) == (0, "ok", 80 << 30)
    (trainer,) = (process for process in node["processes"] if process["role"] == "trainer")
    assert trainer["devices"] == [gpu["id"]]
    assert [p["trainer"] for p in node["processes"] if p["role"] == "worker"] == [trainer["pid"]] * 2


def test_a_stall_appears_and_clears(job):
    with started([*PERFMON, "--json", "--duration", 90], job.environment) as process:
        stream = nodes(process)
        assert any(node["verdict"]["state"] == "healthy" for node in stream)
        job.stall()
        stalled = next(node for node in stream if any(f["duration_seconds"] > 6 for f in node["findings"]))
        assert stalled["findings"][0]["cause"] == "workers-blocked"
        assert stalled["findings"][0]["devices"] == [stalled["gpus"][0]["id"]]
        assert 35 < stalled["findings"][0]["lost_percent"] < 80
        job.stall(False)
        assert any(node["verdict"]["state"] == "healthy" and not node["findings"] for node in stream)


def test_a_pipe_gets_one_plain_snapshot_with_the_verdict(job):
    job.stall()
    text = perfmon(environment=job.environment).stdout
    assert "STALL" in text and "GPU 0 is idle" in text and "SIMULATED" in text and "\x1b" not in text


@pytest.mark.parametrize(("flags", "locale"), [(["--ascii"], {}), ([], {"LC_ALL": "C"})])
def test_ascii(job, flags, locale):
    text = perfmon("--once", *flags, environment=job.environment | locale).stdout
    assert text.isascii() and "GPU 0" in text and "?" not in text


def test_with_no_accelerator_it_says_what_it_looked_for(tmp_path):
    bare = without_nvml(tmp_path) | {"PATH": str(tmp_path)}
    with started(["sleep", "100"]) as only:  # or a stalled trainer of this user's would be the headline
        text = perfmon("--once", "--pid", only.pid, environment=bare).stdout
    assert all(word in text for word in ("No accelerator", "nvml", "sntilestat", "rocm-smi", "allowed core"))


def test_allowed_cores_follow_the_affinity():
    core = min(os.sched_getaffinity(0))
    host = once(preexec_fn=lambda: os.sched_setaffinity(0, {core}))["host"]
    assert (host["allowed_cores"], host["allowed_list"]) == (1, str(core))


def test_the_default_lists_the_busy_and_all_lists_the_rest():
    with python(BUSY) as busy, started(["sleep", "100"]) as resting:
        busy.stdout.readline()
        listed = by_pid(once())
        assert listed[busy.pid]["cpu_percent"] > 1 and resting.pid not in listed
        assert {busy.pid, resting.pid} <= by_pid(once("--all")).keys()
        assert resting.pid in by_pid(once("--user", os.getuid()))


def test_pid_takes_descendants_even_of_other_threads():
    code = (
        "import subprocess, threading\n"
        "def start():\n"
        "    with subprocess.Popen(['sleep', '100']) as child: print(child.pid, flush=True)\n"
        "threading.Thread(target=start).start()"
    )
    with python(code) as parent, python(BUSY):
        child = int(parent.stdout.readline())
        assert by_pid(once("--pid", parent.pid)).keys() == {parent.pid, child}


def test_pid_leaves_other_holders_undiagnosed(job):
    job.stall()
    with started(["sleep", "100"]) as ours:
        node = once("--pid", ours.pid, "--duration", 4, environment=job.environment)
    assert node["findings"] == [] and not node["gpus"][0]["ours"]


def test_a_holder_from_another_namespace_keeps_its_memory_and_borrows_nothing(job):
    code = "import threading, time; t = threading.Thread(target=time.sleep, args=(99,)); t.start()\n"
    code += "print(t.native_id, flush=True)"
    with python(code) as bystander:
        thread = int(bystander.stdout.readline())  # a host's PID may well be a local thread's id
        job.gpu(0).add_process(thread, 1 << 30)
        job.gpu(0).add_process(4_194_001, 2 << 30)
        listed = by_pid(once(environment=job.environment))
    for pid, memory in ((thread, 1 << 30), (4_194_001, 2 << 30)):
        assert (listed[pid]["role"], listed[pid]["device_memory_bytes"]) == ("unseen", memory)
        assert listed[pid]["command"] is None and listed[pid]["cpu_percent"] is None


def test_a_process_that_ends_leaves_the_list():
    with python(BUSY) as busy, started([*PERFMON, "--json", "-i", 0.2, "--duration", 60]) as process:
        stream = nodes(process)
        assert any(busy.pid in by_pid(node) for node in stream)
        busy.kill()
        assert any(busy.pid not in by_pid(node) for node in stream)


@needs_root
def test_another_users_job_gets_no_guess(job):
    job.stall()
    open_to_all(job.folder)
    (finding,) = once("--duration", 5, environment=job.environment, user=65534, cwd="/")["findings"]
    assert finding["cause"] == "host-stall" and "may not be read" in finding["evidence"][-1]


@needs_root
def test_hidepid_a_read_only_home_and_few_files(job):
    job.stall()
    open_to_all(job.folder)
    script = "mount -t proc -o hidepid=2 proc /proc && ulimit -n 24 && "
    script += 'exec setpriv --reuid 4243 --regid 4243 --clear-groups "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "-", *PERFMON, "--json", "--once", "--duration", "4"]
    result = subprocess.run(
        command, env=os.environ | job.environment | {"HOME": "/usr"}, capture_output=True, cwd="/"
    )
    assert (result.returncode, result.stderr) == (0, b"")
    (node,) = json.loads(result.stdout)["nodes"]
    assert "cannot be seen" in node["findings"][0]["evidence"][-1]
    assert [c for c in node["collectors"] if c["status"] == "failed"] == []


def test_thousands_of_short_lived_children_do_not_stop_it():
    with started(["sh", "-c", "while :; do /bin/true; done"]) as churn:
        lines = perfmon("--json", "-i", 0.2, "--duration", 3, "--pid", churn.pid).stdout.splitlines()
    for line in lines:
        (node,) = json.loads(line)["nodes"]
        assert churn.pid in by_pid(node) and all(c["status"] != "failed" for c in node["collectors"])
    assert lines


def test_hostile_names_stay_text(tmp_path):
    name = b"\x1b[31m[bold]\xff\n\xe7\x8c\xab) R"
    program = os.path.join(os.fsencode(tmp_path), name)
    shutil.copy(shutil.which("sleep"), program)
    open_to_all(tmp_path)
    with subprocess.Popen([program, "100"], user=4243 if os.geteuid() == 0 else None) as odd:
        text = perfmon("--once", "--pid", odd.pid, environment={"COLUMNS": "200"}).stdout
        process = by_pid(once("--pid", odd.pid))[odd.pid]
        odd.kill()
    assert "?[31m[bold]� 猫) R 100" in text and "\x1b" not in text
    assert process["name"].startswith("\x1b[31m[bold]") and process["parent"] == os.getpid()
    assert os.geteuid() != 0 or process["user"] == "4243"


def test_a_reader_that_leaves_ends_it_quietly():
    result = subprocess.run(
        f"{sys.executable} -m perfmon --json -i 0.2 | head -1", shell=True, capture_output=True, timeout=60
    )
    assert json.loads(result.stdout)["nodes"] and result.stderr == b""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_stream_quietly(number):
    with started([*PERFMON, "--json", "-i", 0.2], stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.communicate(timeout=30)[1] == "" and process.returncode == 0


@pytest.mark.parametrize(
    "call",
    [
        "-i 0.1",
        "-i nan",
        "--duration 0",
        "--pid x",
        "--all --user root",
        "-j 1 --hosts a",
        "--once record f",
        "nonsense",
    ],
)
def test_a_wrong_call_exits_2(call):
    assert "Error" in perfmon(*call.split(), status=2).stderr


def test_what_is_not_there_gets_one_line():
    assert refusal("--pid", 4_194_001) == "perfmon: there is no process 4194001"
    assert refusal("--user", "no such user") == "perfmon: there is no user no such user"


def test_doctor_says_what_ran_and_what_made_no_sense(job, tmp_path):
    tools = vendor_tools.install(tmp_path / "tools", "rocm-smi", "sntilestat")
    tools.configure("rocm-smi", fault="garbage")
    text = perfmon("doctor", environment=job.environment | tools.environment).stdout
    status = dict(line.split()[:2] for line in text.splitlines()[2:] if line[:1].strip())
    assert (status["nvml"], status["sntilestat"], status["rocm-smi"]) == ("ok", "ok", "failed")
    assert "ran: " + str(tools.folder) in text and "{not json" in text and "\x1b" not in text


def test_one_snapshot_gives_up_on_a_hung_tool_and_says_so(tmp_path):
    tools = vendor_tools.install(tmp_path, "rocm-smi")
    tools.configure("rocm-smi", fault="hang")
    collectors = {
        collector["name"]: collector for collector in once(environment=tools.environment)["collectors"]
    }
    assert collectors["rocm-smi"]["status"] == "failed" and "no answer" in collectors["rocm-smi"]["message"]
